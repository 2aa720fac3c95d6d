include "values.thrift"
include "old/values.thrift"

exception Missing { 1: required string name }
exception Closed {}
typedef Closed Shut

service Shop extends values.Health {
  i32 add(1: i32 a, 2: i32 b = 10)
  binary echo(1: required binary data)
  list<string> words(1: list<string> words)
  list<values.Defaults> heavy(1: list<values.Defaults> items)
  values.Keys keys(1: values.Keys keys)
  string lookUp(
    /** Any name. */
    1: string name
  ) throws (4: Missing missing)
  void buy(1: string name) throws (1: Missing missing, 3: Shut shut)
  void twice(1: bool second) throws (1: Missing first, 2: Missing second)
  oneway void note(1: i32 amount)
  i32 total()
}

/** `Shop` as an older client has it. */
service OlderShop {
  void buy(1: string name)
  string add(1: i32 a)
  binary echo()
  void removed()
}

/** More methods than one function dispatches. */
service Wide extends Shop {
  i32 m0() i32 m1() i32 m2() i32 m3() i32 m4() i32 m5() i32 m6() i32 m7() i32 m8()
  i32 m9() i32 m10() i32 m11() i32 m12() i32 m13() i32 m14() i32 m15() i32 m16()
}
