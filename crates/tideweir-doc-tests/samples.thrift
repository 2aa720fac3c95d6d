// What the samples in docs/ mention, besides the tutorial's calculator.

enum Color { RED, GREEN }

struct Page {
  1: string title
}

service Search {
  list<Page> find(1: string words)
}

service Metastore {
  void set_ugi(1: string user, 2: list<string> groups)
}
