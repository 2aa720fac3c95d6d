//! Seeded random values of every type: generated code, run-time values and JSON agree on them in each protocol.

use fastrand::Rng;
use tideweir_build_tests::values::*;
use tideweir_idl::{Requiredness, Schema, StructKind, Type, Value};
use tideweir_thrift::Decode;
use tideweir_thrift::dynamic::Codec;

use crate::PROTOCOLS;

#[test]
fn generated_code_and_run_time_values_agree() {
    let schema = Schema::parse(include_str!("../../idl/values.thrift")).unwrap();
    check::<Scalars>(&schema, "Scalars");
    check::<Containers>(&schema, "Containers");
    check::<Keys>(&schema, "Keys");
    check::<Unordered>(&schema, "Unordered");
    check::<Tree>(&schema, "Tree");
    check::<Expression>(&schema, "Expression");
}

fn check<T: Decode>(schema: &Schema, name: &str) {
    let ty = Type::Struct(schema.structs().find(|(_, found)| found.name == name).unwrap().0);
    let codec = Codec::new(schema, &ty);
    // As text, NaN equals itself and -0 is not 0.
    let spell = |value: &Value| format!("{value:?}");
    for seed in 0..60 {
        let value = random(schema, &ty, 0, &mut Rng::with_seed(seed));
        let json = format!("{:#}", codec.json(&value));
        assert_eq!(spell(&codec.parse_json(json.as_bytes()).unwrap()), spell(&value), "{name} {seed}: {json}");

        let generated = PROTOCOLS.map(|protocol| {
            let bytes = codec.encode(protocol, &value).unwrap();
            assert_eq!(spell(&codec.decode(protocol, &bytes).unwrap()), spell(&value), "{name} {seed} {protocol}");
            protocol.deserialize::<T>(&bytes).unwrap()
        });
        // Generated maps and sets drop a repeated key, so the bytes to compare are those that they write.
        for protocol in PROTOCOLS {
            let bytes = protocol.serialize(&generated[0]);
            assert!(generated.iter().all(|other| protocol.serialize(other) == bytes), "{name} {seed} {protocol}");
            assert_eq!(codec.encode(protocol, &codec.decode(protocol, &bytes).unwrap()).unwrap(), bytes);
        }
    }
}

fn random(schema: &Schema, ty: &Type, depth: usize, rng: &mut Rng) -> Value {
    let len = rng.usize(..[20, 20, 4, 3].get(depth).copied().unwrap_or(2));
    let int = |bits: u32, rng: &mut Rng| rng.i64(..) >> rng.u32(64 - bits..64);
    match schema.resolve(ty) {
        Type::Bool => Value::Bool(rng.bool()),
        Type::I8 => Value::Int(int(8, rng)),
        Type::I16 => Value::Int(int(16, rng)),
        Type::I32 => Value::Int(int(32, rng)),
        Type::I64 => Value::Int(int(64, rng)),
        Type::Enum(_) => Value::Enum(int(32, rng) as i32),
        Type::Double => {
            let (any, edges) = (f64::from_bits(rng.u64(..)), [-0.0, f64::NAN, f64::INFINITY, f64::MAX, 5e-324, 0.1]);
            Value::Double(if rng.bool() && !any.is_nan() { any } else { rng.choice(edges).unwrap() })
        }
        Type::String => {
            let character = |_| [rng.alphanumeric(), rng.char(..'\u{a0}'), rng.char(..)][rng.usize(..3)];
            Value::String((0..len * 3).map(character).collect())
        }
        Type::Binary => Value::Binary((0..len).map(|_| rng.u8(..)).collect()),
        Type::Uuid => Value::Uuid(rng.u128(..).to_be_bytes()),
        Type::List(item) | Type::Set(item) => {
            Value::List((0..len).map(|_| random(schema, item, depth + 1, rng)).collect())
        }
        Type::Map(key, value) => {
            let entry = |_| (random(schema, key, depth + 1, rng), random(schema, value, depth + 1, rng));
            Value::Map((0..len).map(entry).collect())
        }
        Type::Struct(id) => {
            let (definition, mut fields) = (&schema[*id], Vec::new());
            let member = if depth < 6 { rng.usize(..definition.fields.len().max(1)) } else { 0 };
            for (position, field) in definition.fields.iter().enumerate() {
                let is_set = match definition.kind {
                    StructKind::Union => position == member,
                    _ => field.requiredness == Requiredness::Required || (depth < 6 && rng.bool()),
                };
                fields.extend(is_set.then(|| (position, random(schema, &field.ty, depth + 1, rng))));
            }
            Value::Struct(fields)
        }
        Type::Typedef(_) => unreachable!("it has been resolved"),
    }
}
