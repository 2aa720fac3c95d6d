/**
 * What every peer serves and calls.
 *
 * An echo would hide a mistake that a library makes both ways. So each peer's own compiler builds SAMPLE, and each
 * side checks what it receives against its own.
 */
namespace cpp matrix
namespace java matrix
namespace py matrix

enum Tide {
  EBB = 1,
  FLOOD = 2,
  SPRING = 5,
  NEAP = 800,
}

typedef i64 Serial

/** The gaps between ids take both the short and the long form of a compact field. */
struct Flat {
  1: string text
  4: i8 tiny
  20: i32 medium
  3000: i64 large
}

struct Nested {
  1: bool first
  2: Flat flat
  3: bool last
}

struct Crowd {
  1: map<Tide, Serial> serials
  2: list<Flat> flats
}

struct Sample {
  1: required list<string> texts
  2: list<bool> bools
  3: list<i8> tinies
  4: list<i16> smalls
  5: list<i32> mediums
  6: list<i64> larges
  7: list<double> doubles
  8: Nested nested
  9: map<i32, i32> numbers
  10: map<string, string> words
  11: set<i32> members
  12: list<i32> no_items
  13: map<string, i32> no_pairs
  14: list<Tide> tides
  15: Serial serial
  16: map<i32, map<i32, i32>> map_of_maps
  17: map<i32, map<Tide, Crowd>> crowds
  18: optional string absent
}

const Sample SAMPLE = {
  "texts": ["", "Test", "Ελληνικά, русский, العربية, हिन्दी, 中文, 한국어", "🌊", "\"quotes\" \\ / [{,:}] \t\r\n"],
  "bools": [true, false, false, true],
  "tinies": [0, -1, 42, -42, 127, -128],
  "smalls": [0, -1, 32767, -32768],
  "mediums": [0, -1, 190000013, -190000013, 2147483647, -2147483648, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10],
  "larges": [
    0, -1, 7000000000000000123, -7000000000000000123, 4294967296, -4294967296, 4294967297, -4294967297,
    9223372036854775807, -9223372036854775807,
  ],
  "doubles": [0.0, -1.0, -5.2098523, 0.000244140625, 4294967297.0, -9007199254740991.0, 1e307],
  "nested": {"first": true, "flat": {"text": "Zero", "tiny": 1, "medium": -3, "large": -5}, "last": false},
  "numbers": {0: -10, 1: -9, 2: -8},
  "words": {"a": "2", "b": "blah", "some": "thing"},
  "members": [-2, -1, 0, 1, 2],
  "no_items": [],
  "no_pairs": {},
  "tides": [Tide.EBB, Tide.FLOOD, Tide.SPRING, Tide.NEAP],
  "serial": 309858235082523,
  "map_of_maps": {3: {4: -4, 1: -1}, 4: {1: 1, 4: 4}},
  "crowds": {
    1: {Tide.FLOOD: {"serials": {Tide.SPRING: 5}, "flats": [{"text": "x", "tiny": 4, "medium": 4, "large": 4}]}},
    2: {Tide.NEAP: {"serials": {}, "flats": []}},
  },
}

exception Refusal {
  1: i32 code
  2: string reason
}

exception Detailed {
  1: Nested nested
}

service Base {
  void ping()
}

service Matrix extends Base {
  /** Throws `Refusal` unless `sample` equals the server's SAMPLE, which it returns. */
  Sample exchange(1: Sample sample) throws (1: Refusal refusal)

  binary reverse(1: binary data)

  i64 subtract(1: i64 minuend, 7: i32 subtrahend)

  /** 1 throws `Refusal` with code 1001, 2 throws `Detailed` with SAMPLE's `nested`, 3 fails undeclared; 0 returns. */
  void fail(1: i32 how) throws (1: Refusal refusal, 2: Detailed detailed)

  oneway void note(1: string text)

  string last_note()
}
