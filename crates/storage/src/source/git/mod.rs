//! `https://HOST/REPOSITORY.git`: the files at the tip of the default branch, with no git program.

mod checkout;
mod lfs;
mod protocol;

use std::fs;

use percent_encoding::percent_decode_str;
use salver_api::env as vars;
use url::Url;

use self::checkout::{Checkout, checkout};
use super::Context;
use crate::{
    Result, Totals, blocking,
    destination::Destination,
    engine::Listing,
    error::At,
    net::{
        Plain, Remote, basic_auth,
        client::{self, Trust},
    },
};

const HELP: &str = "check the repository's URL; for a private one, set GIT_USERNAME and \
                    GIT_PASSWORD, which may be a token";

/// A repository at the commit that its default branch had when it was found.
pub(crate) struct Repository {
    remote: Remote,
    head: protocol::Head,
}

pub(crate) async fn find(url: &Url, context: &Context<'_>) -> Result<Repository> {
    let Context {
        env,
        settings,
        progress,
        ..
    } = *context;
    let decode = |text| percent_decode_str(text).decode_utf8_lossy();
    let user = Some(decode(url.username()))
        .filter(|user| !user.is_empty())
        .or(env.get(vars::GIT_USERNAME).map(Into::into));
    let password = env
        .get(vars::GIT_PASSWORD)
        .map(Into::into)
        .or(url.password().map(decode));
    let login = user
        .map(|user| basic_auth(&user, &password.unwrap_or_default()))
        .transpose()?;
    let mut url = url.clone();
    // These fail only for a URL without a host.
    let _ = (url.set_username(""), url.set_password(None));
    let service = Plain {
        headers: login.into_iter().collect(),
        help: HELP,
    };
    let remote = Remote::new(
        client::build(env, &settings, Trust::Default)?,
        &url,
        service,
        settings,
    );

    let head = protocol::head(&remote, &url, progress).await?;
    Ok(Repository { remote, head })
}

impl Repository {
    pub fn commit(&self) -> String {
        self.head.commit.to_string()
    }

    /// Writes the files that git itself holds. Returns their totals, and the list of those that are
    /// in LFS.
    pub async fn check_out(
        self,
        destination: &Destination,
        context: &Context<'_>,
    ) -> Result<(Totals, Listing)> {
        let Self { remote, head } = self;
        let Context {
            settings, progress, ..
        } = *context;
        let (repository, filter) = (head.url.clone(), context.filter.clone());
        // Which of the files from LFS are still wanted is known only after the checkout.
        let folder = blocking(destination, |to| {
            to.remove_earlier(|_, _, _| true)
                .and_then(|()| to.workshop("git"))
        })
        .await?;
        let saved = folder.join("response");
        head.fetch(&remote, &saved, destination, progress).await?;
        let Checkout {
            files,
            bytes,
            pointers,
        } = blocking(destination, move |to| {
            let checkout = checkout(&head, &saved, to, &filter, settings.unpack_limit);
            fs::remove_dir_all(&folder).at(&folder).and(checkout)
        })
        .await?;

        let objects = lfs::objects(&remote, &repository, &pointers, progress).await?;
        Ok((Totals { files, bytes }, Listing { remote, objects }))
    }
}
