use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use toolnexus_core::name::{did_you_mean, expose, is_valid};

#[test]
fn names_that_would_collapse_stay_apart_and_the_valid_one_is_untouched() {
    let names = expose(&["s_repo.list", "s_repo/list", "s_repo_list"]);
    assert_eq!(
        names,
        [
            "s_repo_list_46cbe2d5",
            "s_repo_list_397b3e5e",
            "s_repo_list"
        ]
    );
}

#[test]
fn long_names_are_cut_and_end_in_a_hash_that_never_changes() {
    let stem = "x".repeat(89);
    let names = expose(&[format!("{stem}a"), format!("{stem}b")]);
    let cut = "x".repeat(55);
    assert_eq!(
        names,
        [format!("{cut}_6ffaa63a"), format!("{cut}_f1fb65d2")]
    );
}

#[test]
fn servers_named_in_japanese_get_distinct_names_without_knowing_of_each_other() {
    let (weather, map) = (expose(&["天気_get"]), expose(&["地図_get"]));
    assert!(is_valid(&weather[0]) && is_valid(&map[0]));
    assert_ne!(weather, map);
    assert_eq!(expose(&["1password_get"]), ["_1password_get"]);
}

#[test]
fn a_wrong_name_brings_the_nearest() {
    let known = [
        "read",
        "write",
        "fs_read_file",
        "fs_write_file",
        "git_status",
    ];
    let near = |wrong| did_you_mean(wrong, known);
    assert_eq!(near("raed").unwrap(), "Did you mean `read`?");
    assert_eq!(near("Write").unwrap(), "Did you mean `write`?");
    assert_eq!(near("read_file").unwrap(), "Did you mean `fs_read_file`?");
    assert_eq!(near("git.status").unwrap(), "Did you mean `git_status`?");
    assert_eq!(near("kubernetes"), None);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn distinct_names_become_distinct_valid_names_in_any_order(
        names in prop::collection::btree_set("(x{60})?[a1._/é-]{0,6}", 0..30)
    ) {
        let mut names = Vec::from_iter(names);
        let mut exposed = expose(&names);
        prop_assert!(exposed.iter().all(|name| is_valid(name)), "{exposed:?}");
        prop_assert_eq!(exposed.iter().collect::<HashSet<_>>().len(), names.len());
        names.reverse();
        exposed.reverse();
        prop_assert_eq!(expose(&names), exposed);
    }
}
