//! What IDL means in Rust.

use tideweir_build_tests::values::*;
use tideweir_build_tests::{names, values_2::OlderScalars};
use tideweir_thrift::{OrderedFloat, Protocol, Set};

use crate::encoding::{containers, scalars};
use crate::{PROTOCOLS, assert_round_trips, hex};

#[test]
fn absent_fields_get_their_defaults() {
    let read: Defaults = Protocol::Binary.deserialize(&hex("00")).unwrap();
    assert_eq!(read, Defaults::default());
    assert_eq!((read.retries, read.zero, read.off, &read.plain), (3, Some(0), false, &None));
    assert_eq!(read.greeting.as_deref(), Some("it costs \"$5\"\n"));
    assert_eq!((&read.colors[..], &read.magic[..]), (&[Color::RED, Color::GREEN][..], &b"\t$x"[..]));
    assert_eq!(read.table[&OrderedFloat(1.5)], Set::from(["a".into()]));
    assert_eq!((read.choice, Choice::default()), (Some(Choice::Number(7)), Choice::Word("none".into())));
}

#[test]
fn constants_have_their_values() {
    assert_eq!((SMALLEST, HUGE, MOTTO, MAGIC), (i64::MIN, f64::INFINITY, "slow the sender", &b"PAR1"[..]));
    assert_eq!((ID, FAVORITE), (scalars().id, Color(-4)));
    assert_eq!(WEIGHTS[&Point { x: 1.0.into(), y: 2.0.into() }], [0.5]);
    let sum = Sum { left: Expression::Number(1).into(), right: Expression::Number(2).into() };
    assert_eq!(*ONE_PLUS_TWO, Expression::Sum(sum));
}

#[test]
fn unknown_and_mistyped_fields_are_skipped() {
    for protocol in PROTOCOLS {
        assert_eq!(protocol.deserialize(&protocol.serialize(&scalars())), Ok(OlderScalars { medium: 300 }));
        assert_eq!(protocol.deserialize(&protocol.serialize(&containers())), Ok(Unordered::default()));
    }
}

#[test]
fn of_repeated_fields_and_keys_the_last_wins() {
    assert_eq!(Protocol::Compact.deserialize(&hex("45 02  05 08 04  00")), Ok(OlderScalars { medium: 2 }));
    let map: tideweir_thrift::Map<i8, i8> = Protocol::Compact.deserialize(&hex("02 33 01 05 01 06")).unwrap();
    assert_eq!(map.as_slice(), [(1, 6)]);
}

#[test]
fn unknown_enum_numbers_survive() {
    assert_round_trips(&vec![Color(99), Color::CRIMSON]);
    assert_eq!(format!("{:?} {}", Color(99), Color::DARK_BLUE), "Color(99) darkBlue");
    assert_eq!((Color::from_name("CRIMSON"), Color::CRIMSON.name()), (Some(Color::RED), Some("RED")));
}

#[test]
fn unknown_union_members_survive_a_change_of_protocol() {
    for newer in [NewerShape::Polygon(containers()), NewerShape::Filled(true)] {
        for from in PROTOCOLS {
            let shape: Shape = from.deserialize(&from.serialize(&newer)).unwrap();
            assert!(matches!(&shape, Shape::Unknown(member) if member.iter().count() == 1));
            for to in PROTOCOLS {
                assert_eq!(to.deserialize(&to.serialize(&shape)).as_ref(), Ok(&newer), "{from} to {to}");
            }
        }
    }
    assert_eq!(Protocol::Binary.deserialize(&hex("00")), Ok(Shape::default()));
}

#[test]
fn any_type_is_a_key() {
    assert_round_trips(&Keys {
        by_double: Some([(f64::NAN.into(), 1.0), (0.1.into(), 2.0)].into()),
        by_struct: Some([(Point::default(), "origin".into())].into()),
        by_set: Some([([1, 2].into(), true), (Set::new(), false)].into()),
        of_maps: Some([[("a".into(), vec![1e300.into()])].into()].into()),
        of_unions: Some([Shape::Radius(2.0.into()), Shape::Nothing(Empty {})].into()),
        by_bool: Some([(true, "x".into())].into()),
        by_enum: Some([(Color::RED, ID)].into()),
    });
}

#[test]
fn recursive_types_round_trip() {
    assert_round_trips(&Tree { children: Some(vec![Tree::default()]), twin: Some(Box::default()) });
    assert_round_trips(&Endless { next: Some(Box::default()), value: Some(1) });
    assert_round_trips(&Expression::Negated(ONE_PLUS_TWO.clone().into()));
}

#[test]
fn names_that_would_collide_are_numbered() {
    let value = names::SameName2 { foo_bar_3: Some(1), foo_bar: Some(2), foo_bar_4: Some(3), foo_bar_2: Some(4) };
    assert_eq!(Protocol::Compact.serialize(&value), hex("15 02 15 04 15 06 15 08 00"));
    assert_round_trips(&names::Self_ { self_: Some(1), r#type: Some(2), n1: Some(3), ..Default::default() });
    assert_round_trips(&vec![names::Either::Unknown(1), names::Either::UnknownMember(Default::default())]);
}
