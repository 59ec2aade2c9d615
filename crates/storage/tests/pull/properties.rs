use std::{fs, path::Path};

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use salver_storage::redact;
use tar::EntryType::{Directory, Link, Regular, Symlink};

use crate::{
    archives::unpack,
    support::{env, raw_tar},
};

fn links_stay_inside(root: &Path, folder: &Path) -> bool {
    fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .all(|path| match path.is_symlink() {
            true => path
                .canonicalize()
                .ok()
                .is_none_or(|target| target.starts_with(root)),
            false => !path.is_dir() || links_stay_inside(root, &path),
        })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn redaction_drops_every_secret(
        scheme in "https|s3|hf",
        user in "(SECRET@|u:SECRET[a-z@:/?#]{0,4}SECRET@)?",
        host in r"host|host:9000|\[::1\]",
        tail in "([?#][a-z=&@/:]{0,6}SECRET)?",
    ) {
        let shown = redact(&format!("{scheme}://{user}{host}/model@1{tail}"));
        prop_assert!(!shown.contains("SECRET"), "{shown}");
        if !user.contains(['/', '?', '#']) {
            prop_assert_eq!(shown, format!("{scheme}://{host}/model@1"));
        }
    }

    #[test]
    fn no_archive_leads_outside(
        entries in prop::collection::vec(
            (prop::sample::select(&[Regular, Directory, Symlink, Symlink, Link]), r"([ab.]/){0,2}([ab]|\.\./a)", r"((a|b|\.|\.\.)/){1,3}"),
            1..6,
        ),
    ) {
        let entries: Vec<_> = entries.iter().map(|(kind, name, target)| (*kind, name.as_str(), target.as_bytes())).collect();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let (model, _) = runtime.block_on(unpack("m.tar", &raw_tar(&entries), &env([])));
        prop_assert!(links_stay_inside(&model.path.canonicalize().unwrap(), &model.path));
    }
}
