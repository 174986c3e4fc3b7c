use proptest::prelude::*;
use wattsplit_signal::{Name, Quantity, Role};

use crate::seeded;

#[test]
fn a_name_says_its_role_and_its_quantity() {
    use Quantity::{I, P, Q};
    for (text, printed, role, quantity) in [
        ("fridge", "fridge", Role::Appliance, Some(P)),
        ("fridge.p", "fridge", Role::Appliance, Some(P)),
        ("fridge.i", "fridge.i", Role::Appliance, Some(I)),
        ("plug.2", "plug.2", Role::Appliance, Some(P)),
        ("mains", "mains.p", Role::Mains, Some(P)),
        ("mains.l1.q", "mains.l1.q", Role::Phase, Some(Q)),
        ("extra.p", "extra.p", Role::Extra, None),
        ("other.i", "other.i", Role::Other, Some(I)),
        ("fridge.on", "fridge.on", Role::Uncertainty, None),
        ("fridge.i.high", "fridge.i.high", Role::Uncertainty, None),
    ] {
        let name = Name::from(text);
        assert_eq!(
            (name.to_string().as_str(), name.role(), name.quantity()),
            (printed, role, quantity)
        );
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_printed_name_reads_back(text in r"(mains|extra|other|a|é|)(\.(p|q|P|on|l1|)){0,3}") {
        let name = Name::from(text);
        prop_assert_eq!(Name::from(name.to_string()), name);
    }
}
