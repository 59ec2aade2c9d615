//! Devices by Dynamic Resource Allocation, which annotations ask for.

use k8s_openapi::api::core::v1::{PodResourceClaim, PodSpec, ResourceClaim};
use k8s_openapi::api::resource::v1::{
    CELDeviceSelector, DeviceClaim, DeviceRequest, DeviceSelector, ExactDeviceRequest,
    ResourceClaimSpec, ResourceClaimTemplateSpec,
};
use salver_api::Kind;
use salver_api::field::{FieldError, Path};
use salver_api::llm::LlmService;

use crate::core::names::is_subdomain;
use crate::core::{Child, PlanFailure, Result};
use crate::llm::Context;

const CLASS: &str = "serving.kserve.io/exp-dra-device-class";
const COUNT: &str = "serving.kserve.io/exp-dra-device-count";
const SELECTORS: &str = "serving.kserve.io/exp-dra-cel-selector";
const CONTAINER: &str = "serving.kserve.io/exp-dra-container-name";
const SUFFIX: &str = "-managed-dra";
const CLAIM: &str = "managed-device";

pub struct Devices<'a> {
    class: &'a str,
    count: u32,
    /// CEL expressions, one a line.
    selectors: Vec<&'a str>,
    /// By default the first.
    container: Option<&'a str>,
}

impl Devices<'_> {
    pub fn of(service: &LlmService) -> Result<Option<Devices<'_>>, FieldError> {
        let [class, count, selectors, container] =
            [CLASS, COUNT, SELECTORS, CONTAINER].map(|key| service.annotation(key).map(str::trim));
        let refuse = |key, message: &str| Err(Path::annotation(key).error(message));
        let class = match class {
            None if count.or(selectors).or(container).is_none() => return Ok(None),
            None => return refuse(CLASS, "is required by the other exp-dra annotations"),
            Some(class) if !is_subdomain(class) => {
                return refuse(CLASS, "must be the name of a DeviceClass");
            }
            Some(class) => class,
        };
        let Ok(count @ 1..) = count
            .filter(|count| !count.is_empty())
            .unwrap_or("1")
            .parse()
        else {
            return refuse(COUNT, "must be a whole number of at least 1");
        };
        if selectors == Some("") {
            return refuse(SELECTORS, "must hold at least one CEL expression");
        }
        if container.is_some_and(|name| !is_subdomain(name) || name.contains('.')) {
            return refuse(CONTAINER, "must be the name of a container");
        }
        let selectors = selectors
            .into_iter()
            .flat_map(str::lines)
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .collect();
        Ok(Some(Devices {
            class,
            count,
            selectors,
            container,
        }))
    }
}

fn wanted<'a>(cx: &'a Context) -> Result<Option<Devices<'a>>> {
    Devices::of(&cx.service).map_err(|error| PlanFailure::invalid(error.to_string()))
}

pub(super) fn claim_template(cx: &Context) -> Result<Option<Child>> {
    let Some(Devices {
        class,
        count,
        selectors,
        ..
    }) = wanted(cx)?
    else {
        return Ok(None);
    };
    cx.view.require(Kind::ResourceClaimTemplate, CLASS)?;
    let selector = |expression: &&str| DeviceSelector {
        cel: Some(CELDeviceSelector {
            expression: (*expression).to_owned(),
        }),
    };
    let exactly = ExactDeviceRequest {
        device_class_name: class.to_owned(),
        allocation_mode: Some("ExactCount".to_owned()),
        count: Some(count.into()),
        selectors: Some(selectors.iter().map(selector).collect()),
        ..ExactDeviceRequest::default()
    };
    let request = DeviceRequest {
        name: "device".to_owned(),
        exactly: Some(exactly),
        first_available: None,
    };
    let devices = DeviceClaim {
        requests: Some(vec![request]),
        ..DeviceClaim::default()
    };
    let spec = ResourceClaimTemplateSpec {
        metadata: None,
        spec: ResourceClaimSpec {
            devices: Some(devices),
        },
    };
    Ok(Some(Child::new(cx.plain(&cx.name(SUFFIX), None), spec)))
}

pub(super) fn claim(pod: &mut PodSpec, cx: &Context) -> Result<()> {
    let Some(devices) = wanted(cx)? else {
        return Ok(());
    };
    let claims = pod.resource_claims.get_or_insert_default();
    if !claims.iter().any(|claim| claim.name == CLAIM) {
        let resource_claim_template_name = Some(cx.name(SUFFIX));
        claims.push(PodResourceClaim {
            name: CLAIM.to_owned(),
            resource_claim_template_name,
            resource_claim_name: None,
        });
    }
    if let Some(user) = pod
        .containers
        .iter_mut()
        .find(|found| devices.container.is_none_or(|name| name == found.name))
    {
        let claims = user
            .resources
            .get_or_insert_default()
            .claims
            .get_or_insert_default();
        if !claims.iter().any(|claim| claim.name == CLAIM) {
            claims.push(ResourceClaim {
                name: CLAIM.to_owned(),
                request: None,
            });
        }
    }
    Ok(())
}
