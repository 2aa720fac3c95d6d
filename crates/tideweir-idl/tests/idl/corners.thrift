#!/usr/bin/env thrift
/** The file. */
cpp_include "<deque>"
namespace * corners
namespace py.twisted corners.tw (note = "x")

/**
 * Two lines,
 *   one indented.
 */
enum Level { LOW = -2, /** Next. */ MID; HIGH = 0x10 (rank = "1") SAME = 16, AFTER }

typedef Later Early (alias);
typedef map cpp_type "M" <string (a = "b"), list<i32> cpp_type "L" ()> (c = 'd') Table,
typedef list cpp_type "L" <set<uuid>> Groups

/***/ struct Later xsd_all {
  -5: i32 a, 0: i32 b; i32 c
  0x3: optional Later & next xsd_optional xsd_nillable (k = "1", k = "2", other.flag)
  required byte e = 010
} (final = "yes")

/**/ struct Keywords {
  1: string string, 2: list<i32> list, 3: optional bool optional
  4: i32 service
  5: uuid uuid
  i32 struct
  i32 exception
}

union Choice { 1: required i32 a = 1, 2: string b }
exception Oops {}
typedef Oops Failure
const i32 Oops = 1
const Later SAMPLE = { "next": { "a": Level.HIGH }; "e": 1 }

service Base { async void ping() }
service Derived extends Base {
  /** Gets. */
  Table get(1: optional i32 key = Oops, 2: required Early early) throws (1: Oops a, 2: Failure b) (idempotent);
  oneway i32 tell(),
}
