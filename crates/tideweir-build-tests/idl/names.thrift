/**
 * Names that Rust, its prelude or the generated code also want.
 *
 * Comments are not Markdown: list<string>, <script>, [this], $HOME, http://example.com.
 *
 *     indented text is no doctest;
 *
 * ```
 * nor is this
 * ```
 *
 * - [term]: a footnote[^1] in a list
 * that goes on lazily
 * -     nor this
 */

struct Result { 1: string Ok, 2: Option option }
struct Option { 1: optional Option some, 2: list<Vec> vec }
struct Vec { 1: required Box box }
struct Box { 1: required String str = {} }
struct String { 1: map<string, Map> Map }
struct Map { 1: set<double> Set }
struct Str {}
struct Self { 1: i32 self, 2: i32 super, 3: i32 crate, 4: i32 type, 5: i32 gen, 6: i32 _, 7: i32 _1 }
struct R { 1: required W reader, 2: required i32 field, 3: i32 required, 4: i32 unknown_fields, 5: i32 writer }
struct W { 1: H h }
struct H {}
struct Type {}
struct Reader {}
struct Encode {}
struct Default { 1: i32 default = 1, 2: i32 clone }
struct Send {}
struct Future {}
struct Context {}
struct Request {}
struct Into {}
struct From {}
struct Fn {}
struct Sized {}
struct Debug {}
struct Clone {}
struct Serialize {}
struct LazyLock {}
struct UnknownFields {}
struct u8 {}
struct ServiceClient {}
struct SameArgs {}
enum Ok { Ok, Err, name, variants }
enum Err { self, Self }
enum Some { A }
enum None { a, A }
enum In { In }
enum Out { Out }
enum A { A }
const i32 A = 1
const i32 a = 2
const list<Ok> Result = [Ok.Err]
exception Error { 1: string message }
exception error { 1: string source }
union Either { 1: i32 unknown, 2: i32 Self, 3: i32 default, 4: i32 Error, 5: i32 TYPE, 6: Either member }

struct sameName { 1: i32 fooBar, 2: i32 foo_bar, 3: i32 FooBar, 4: i32 foo_bar_2 }
struct SameName {}

service Base {
  void fooBar()
}

service Service extends Base {
  void foo_bar()
  void new()
  void session(1: i32 cx, 2: i32 args, 3: i32 handle, 4: i32 request, 5: i32 self, 6: i32 stub)
  void clone()
  void call()
  void drop()
  void len()
  void to_string()
  Result match(1: Option type, 2: list<R> foo) throws (1: Error a, 2: error b)
  void same(1: i32 r, 2: i32 R)
}

service Idle {}
