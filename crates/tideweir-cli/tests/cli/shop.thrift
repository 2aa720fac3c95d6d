/** Something for sale. It has a price. */
struct Item {
  /** Unique in the shop. */
  1: required i64 id
  2: optional string name
}

exception SoldOut { 1: string reason }

const i32 MAX_ITEMS = 10

service Shop {
  /** Returns `items`. */
  list<Item> echo(1: list<Item> items)
  void buy(1: string reason) throws (1: SoldOut soldOut)
  /** Returns how many calls the server had before this one. */
  i64 count(1: string padding)
  /** Fails with the text of `message`. */
  void crash(1: string message)
  /** Returns the value of the header `token`. */
  string token()
  void hang(1: bool forever)
  oneway void note()
}
