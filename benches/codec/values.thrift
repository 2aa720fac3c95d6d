// Shaped so that pilota 0.13.1 can read it in the compact protocol: no field is a bool, and a field that follows a
// struct has an id more than 15 higher, so that it is written in full.

struct Small {
  1: required i64 id
  2: required i32 shard
  3: required i8 priority
  4: required double score
  5: required string region
  6: optional i64 expires
}

struct Address {
  1: required string street
  2: required string city
  3: required i32 postcode
}

struct Customer {
  1: required i64 id
  2: required string name
  3: optional Address address
}

struct Money {
  1: required i64 cents
  2: required string currency
}

struct Line {
  1: required i64 product
  2: required i32 quantity
  3: required list<string> tags
  4: required map<string, i32> stock
  5: required Money price
}

struct Nested {
  1: required Customer customer
  20: required list<Line> lines
  40: optional Money total
}

struct Lists {
  1: required list<i64> times
  2: required list<double> readings
  3: required list<list<i32>> rows
  4: required list<bool> flags
}

struct Strings {
  1: required list<string> words
  2: required list<string> sentences
  3: required map<string, string> properties
}
