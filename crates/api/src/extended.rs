//! Carries the pod fields that only a newer Kubernetes knows through types that would drop them.
//!
//! k8s-openapi describes one release of Kubernetes. Without this, a user could not set a field of a
//! later release until Salver was rebuilt.

use std::borrow::Cow;
use std::ops::{Deref, DerefMut};

use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::convert::{self, FromJson, ToJson};

/// A keyword of the JSON schema of an [`Extended`] type. It lists that type's own properties, which
/// `flatten` mixes with others.
pub(crate) const KEYWORD: &str = "x-extended";

/// A pod or a container, with the fields at any depth that `T` lacks. They return in its JSON.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Extended<T> {
    pub known: T,
    pub newer: NewerFields,
}

/// Where two have the same place, the later one wins.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NewerFields(Vec<NewerField>);

#[derive(Clone, Debug, PartialEq)]
struct NewerField {
    parent: Vec<Step>,
    name: String,
    value: Value,
}

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Field(String),
    /// The planner reorders and renames containers, so neither of these is enough alone.
    Item {
        index: usize,
        name: Option<String>,
    },
}

impl NewerFields {
    /// Those of a pod that are inside its containers.
    pub fn of_containers(&self) -> NewerFields {
        let containers = Step::Field("containers".to_owned());
        let inside = self
            .0
            .iter()
            .filter(|it| it.parent.first() == Some(&containers));
        NewerFields(inside.cloned().collect())
    }

    /// Those of a container, as fields of a pod that has it first, under `name`.
    pub fn in_pod(&self, name: &str) -> NewerFields {
        let container = [
            Step::Field("containers".to_owned()),
            Step::Item {
                index: 0,
                name: Some(name.to_owned()),
            },
        ];
        let moved = |field: &NewerField| NewerField {
            parent: [&container[..], &field.parent].concat(),
            ..field.clone()
        };
        NewerFields(self.0.iter().map(moved).collect())
    }

    pub fn and(mut self, later: NewerFields) -> NewerFields {
        self.0.extend(later.0);
        self
    }

    /// Whether any is below a field of this name.
    pub fn any_below(&self, name: &str) -> bool {
        let mut steps = self.0.iter().flat_map(|field| &field.parent);
        steps.any(|step| matches!(step, Step::Field(field) if field == name))
    }

    /// Collects what `written` has and `known` lacks. Both are the value at `path`.
    fn collect(&mut self, written: &Value, known: &Value, path: &mut Vec<Step>) {
        match (written, known) {
            (Value::Object(written), Value::Object(known)) => {
                for (name, value) in written.iter().filter(|(_, value)| !value.is_null()) {
                    match known.get(name) {
                        None => self.0.push(NewerField {
                            parent: path.clone(),
                            name: name.clone(),
                            value: value.clone(),
                        }),
                        Some(same) if same == value => {}
                        Some(other) => {
                            path.push(Step::Field(name.clone()));
                            self.collect(value, other, path);
                            path.pop();
                        }
                    }
                }
            }
            (Value::Array(written), Value::Array(known)) => {
                for (index, (item, other)) in written.iter().zip(known).enumerate() {
                    let name = item["name"].as_str().map(str::to_owned);
                    path.push(Step::Item { index, name });
                    self.collect(item, other, path);
                    path.pop();
                }
            }
            _ => {}
        }
    }

    /// A field whose parent has been removed meanwhile is left out.
    fn insert_into(&self, json: &mut Value) {
        for NewerField {
            parent,
            name,
            value,
        } in &self.0
        {
            let parent = parent
                .iter()
                .try_fold(&mut *json, |json, step| step.follow(json));
            if let Some(Value::Object(fields)) = parent {
                fields.insert(name.clone(), value.clone());
            }
        }
    }
}

impl Step {
    fn follow<'a>(&self, json: &'a mut Value) -> Option<&'a mut Value> {
        match self {
            Step::Field(name) => json.get_mut(name),
            Step::Item { index, name } => {
                let items = json.as_array_mut()?;
                let has_name =
                    |item: &Value| name.as_ref().is_some_and(|name| item["name"] == *name);
                // Its own place is tried first, since two mounts of one volume have the same name.
                let found = match items.get(*index).is_some_and(has_name) {
                    true => None,
                    false => items.iter().position(has_name),
                };
                items.get_mut(found.unwrap_or(*index))
            }
        }
    }
}

impl<T> Extended<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Extended<U> {
        Extended {
            known: change(self.known),
            newer: self.newer,
        }
    }
}

impl<T> From<T> for Extended<T> {
    fn from(known: T) -> Extended<T> {
        Extended {
            known,
            newer: NewerFields::default(),
        }
    }
}

impl<T> Deref for Extended<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.known
    }
}

impl<T> DerefMut for Extended<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.known
    }
}

impl<T: FromJson + ToJson> FromJson for Extended<T> {
    fn from_json(json: &Value) -> serde_json::Result<Self> {
        let mut extended = Extended::from(T::from_json(json)?);
        extended
            .newer
            .collect(json, &extended.known.to_json(), &mut Vec::new());
        Ok(extended)
    }
}

impl<T: ToJson> ToJson for Extended<T> {
    fn to_json(&self) -> Value {
        let mut json = self.known.to_json();
        self.newer.insert_into(&mut json);
        json
    }
}

impl<'de, T: FromJson + ToJson> Deserialize<'de> for Extended<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        convert::from_json(deserializer)
    }
}

impl<T: ToJson> Serialize for Extended<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}

impl<T: JsonSchema> JsonSchema for Extended<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("extended.{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> schemars::Schema {
        let mut schema = T::json_schema(generator);
        let properties = schema.get("properties").and_then(Value::as_object);
        let names = properties
            .into_iter()
            .flat_map(|all| all.keys().cloned())
            .collect();
        schema.insert(KEYWORD.to_owned(), names);
        schema
    }
}
