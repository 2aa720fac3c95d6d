/** Every kind of value. */
namespace * values

enum Color { RED = 1, GREEN, darkBlue = -4, CRIMSON = 1 }
enum Nothing {}

typedef double Weight
typedef list<Weight> Weights
typedef Point Place

struct Empty {}

struct Scalars {
  1: required bool flag
  2: required i8 tiny
  3: required i16 small
  4: required i32 medium
  5: required i64 large
  6: required double real
  7: required string text
  8: required binary data
  9: required uuid id
  40: required Color color
}

struct Containers {
  1: required list<bool> flags
  2: required set<i16> smalls
  3: required map<i32, string> names
  4: required list<map<string, list<i64>>> nested
  5: required list<double> reals
}

struct Point { 1: required Weight x, 2: required double y }

struct Keys {
  1: map<double, Weight> by_double
  2: map<Place, string> by_struct
  3: map<set<i32>, bool> by_set
  4: set<map<string, Weights>> of_maps
  5: set<Shape> of_unions
  6: map<bool, binary> by_bool
  7: map<Color, uuid> by_enum
}

union Shape {
  1: Point point
  2: double radius
  3: Empty nothing
}

/** `Shape` as a newer peer has it. */
union NewerShape {
  2: double radius
  4: Containers polygon
  5: bool filled
}

union Choice { 1: i32 number, 2: string word = "none" }
union NoChoice {}

struct Defaults {
  1: i32 retries = 3
  2: optional string greeting = "it costs \"$5\"\n"
  3: optional i64 zero = 0
  4: list<Color> colors = [Color.RED, 2]
  5: Point origin = {"x": 1}
  6: map<double, set<string>> table = {1.5: ["a"]}
  7: binary magic = "\t$x"
  8: optional list<i32> none = []
  9: bool off = false
  10: string plain
  11: optional Choice choice = {"number": 7}
  12: double pi = 3.14159
}

struct Unordered { 20: bool last, 3: bool first, i16 unnumbered }

struct Tree { 1: list<Tree> children, 2: optional Tree twin }
struct Endless { 1: required Endless next, 2: i32 value }
union Expression { 1: i64 number, 2: Sum sum, 3: Expression negated }
struct Sum { 1: required Expression left, 2: required Expression right }

const i64 smallest = -9223372036854775808
const double HUGE = 1e999
const string Motto = 'slow the sender'
const binary MAGIC = "PAR1"
const uuid ID = "00112233-4455-6677-8899-aabbccddeeff"
const Color FAVORITE = Color.darkBlue
const list<i32> NO_NUMBERS = []
const map<Point, Weights> WEIGHTS = {{"x": 1, "y": 2}: [0.5]}
const Expression ONE_PLUS_TWO = {"sum": {"left": {"number": 1}, "right": {"number": 2}}}
const Empty VOID = {}
