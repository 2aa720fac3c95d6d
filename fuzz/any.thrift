include "values.thrift"

/** One root from which the fuzzer reaches every kind of value. */
struct Any {
  1: optional values.Scalars scalars
  2: optional values.Containers containers
  3: optional values.Keys keys
  4: optional values.Defaults defaults
  5: optional values.Unordered unordered
  6: optional values.Tree tree
  7: optional values.Expression expression
  8: optional list<string> words
  9: optional list<binary> blobs
  10: optional list<i8> tiny
  11: optional list<i32> medium
}
