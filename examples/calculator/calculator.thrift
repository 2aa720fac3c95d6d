exception DivisionByZero {
  1: required i32 dividend
}

service Calculator {
  i32 add(1: i32 a, 2: i32 b) (idempotent)
  i32 divide(1: i32 dividend, 2: i32 divisor) throws (1: DivisionByZero zero) (idempotent)
}
