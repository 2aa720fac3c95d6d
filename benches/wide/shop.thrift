// A product catalogue. Nothing in tideweir was tuned to it.

enum Condition { NEW = 1, USED = 2, REFURBISHED = 3 }

struct Price {
  1: required i64 cents
  2: required string currency
}

struct Offer {
  1: required string seller
  2: required Price price
  3: required Condition condition
  4: optional i32 delivery_days
}

struct Product {
  1: required i64 id
  2: required string title
  3: optional string description
  4: required double rating
  5: required list<i32> categories
  6: required map<string, string> attributes
  7: required list<Offer> offers
  8: optional binary thumbnail_hash
}

struct Query {
  1: required string text
  2: required i32 limit
  3: optional Price at_most
  4: required list<string> filters
}

struct Page {
  1: required list<Product> products
  2: required i64 total
}

service Shop {
  Page search(1: Query query)
  /** Returns the number of offers. */
  i64 store(1: list<Product> products)
  binary mirror(1: binary data)
  string quote(1: string text)
}
