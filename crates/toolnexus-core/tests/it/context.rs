use toolnexus_core::Context;

fn of(caller: &str, region: &str) -> Context {
    let cx = Context::new().with_caller(caller);
    cx.with_variable("REGION", region)
}

#[test]
fn what_is_added_to_a_clone_does_not_reach_the_original() {
    let ada = of("ada", "north");
    let clone = ada.clone().with_variable("REGION", "south");
    let joined = Context::new().with_identity(&ada).with_extension(7_u8);
    assert_eq!(clone.variable("REGION"), Some("south"));
    assert_eq!(joined.extension(), Some(&7_u8));
    assert_eq!(ada.variable("REGION"), Some("north"));
    assert_eq!(ada.extension::<u8>(), None);
}

#[test]
fn an_identity_overrides_the_values_of_another_caller_only() {
    let ada = of("ada", "north");
    for (own, region) in [
        (of("ada", "south"), "south"),
        (of("bob", "south"), "north"),
        (ada.clone().with_caller("bob"), "north"),
        (Context::new(), "north"),
    ] {
        let joined = own.with_identity(&ada);
        assert_eq!(joined.caller(), Some("ada"));
        assert_eq!(joined.variable("REGION"), Some(region));
    }
}
