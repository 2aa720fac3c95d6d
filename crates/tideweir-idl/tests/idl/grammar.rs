use tideweir_idl::{Loader, Requiredness, Schema, Type, Value};

use crate::{find, parse};

pub const CORNERS: &str = include_str!("corners.thrift");

fn ids(schema: &Schema, name: &str) -> Vec<i16> {
    find(schema, name).fields.iter().map(|field| field.id).collect()
}

#[test]
fn ids_of_zero_and_below_are_replaced_unless_allowed() {
    let schema = parse(CORNERS);
    assert_eq!(ids(&schema, "Later"), [-1, -2, -3, 3, -4]);
    assert_eq!(ids(&schema, "Keywords"), [1, 2, 3, 4, 5, -1, -2]);
    assert!(schema.warnings().to_string().contains("field id -5 is replaced by -1"));

    let loader = Loader::new().allow_negative_ids(true).source("a.thrift", "struct S { -5: i32 a, i32 b, 3: i32 c }");
    assert_eq!(ids(&loader.load().unwrap(), "S"), [-5, -6, 3]);
    assert_eq!(ids(&parse("struct S { 65537: i32 a }"), "S"), [1]);
}

#[test]
fn variants_count_on_from_the_previous_one() {
    let schema = parse(CORNERS);
    let (_, level) = schema.enums().next().unwrap();
    assert!(level.variants.iter().map(|variant| variant.value).eq([-2, -1, 16, 16, 17]));
}

#[test]
fn doc_comments_lose_their_markers() {
    let schema = parse(CORNERS);
    let (_, level) = schema.enums().next().unwrap();
    assert_eq!(schema[schema.roots()[0]].doc.as_deref(), Some("The file."));
    assert_eq!(level.doc.as_deref(), Some("Two lines,\n  one indented."));
    assert_eq!(level.variants[1].doc.as_deref(), Some("Next."));
    assert_eq!((&find(&schema, "Later").doc, &find(&schema, "Keywords").doc), (&None, &None));

    let schema = parse("/** Red\x1b[31m\u{202e}. */ struct S {}");
    assert_eq!(find(&schema, "S").doc.as_deref(), Some("Red[31m."));
    assert_eq!(schema[schema.roots()[0]].doc, None);
}

#[test]
fn annotations_keep_their_order_and_repeats() {
    let schema = parse(CORNERS);
    let later = find(&schema, "Later");
    assert!(later.fields[3].annotations.iter().eq([("k", "1"), ("k", "2"), ("other.flag", "1")]));
    assert_eq!(later.fields[3].annotations.get("k"), Some("2"));
    assert_eq!(later.annotations.get("final"), Some("yes"));
}

#[test]
fn services_inherit_and_unions_are_optional() {
    let schema = parse(CORNERS);
    let (derived, _) = schema.services().nth(1).unwrap();
    let [get, tell, ping] = schema.methods(derived).collect::<Vec<_>>()[..] else { panic!("three methods") };
    assert!(ping.oneway && tell.oneway && tell.returns.is_none());
    assert!(get.params.iter().map(|param| param.requiredness).eq([Requiredness::Default, Requiredness::Required]));
    assert_eq!(get.params[0].default, Some(Value::Int(1)));
    assert_eq!(schema.type_name(schema.resolve(get.returns.as_ref().unwrap())), "map<string, list<i32>>");
    assert!(get.results().iter().map(|field| field.id).eq([0, 1, 2]));
    assert_eq!(find(&schema, "Choice").fields[0].requiredness, Requiredness::Optional);
}

#[test]
fn old_files_still_load() {
    let schema =
        parse("php_namespace Old\nsenum E { 'a', 'b' }\ntypedef i64 uuid\nstruct S { 1: uuid a, 2: slist b, 3: E c }");
    let types = find(&schema, "S").fields.iter().map(|field| schema.resolve(&field.ty));
    assert!(types.eq(&[Type::I64, Type::String, Type::String]));
    assert_eq!(schema[schema.roots()[0]].namespaces, [("php".into(), "Old".into())]);
    assert_eq!(schema.warnings().warning_count(), 2);
}

#[test]
fn how_a_file_was_saved_changes_nothing() {
    let meaning = |text: &[u8]| {
        let schema = parse(text);
        format!("{:?} {:?}", schema.enums().collect::<Vec<_>>(), schema.structs().collect::<Vec<_>>())
    };
    for variant in [
        format!("\u{feff}{CORNERS}").into_bytes(),
        CORNERS.replace('\n', "\r\n").into_bytes(),
        CORNERS.replace('\n', "\r").into_bytes(),
        [b"// caf\xe9\n/* \xff */", CORNERS.as_bytes()].concat(),
    ] {
        assert_eq!(meaning(&variant), meaning(CORNERS.as_bytes()));
    }
    assert_eq!(parse("").files().len(), 1);
}
