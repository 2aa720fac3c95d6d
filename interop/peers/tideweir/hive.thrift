/** Just the calls and fields of Hive's two services that the test uses. The other fields are skipped as unknown. */

struct Database {
  1: required string name
  2: optional string description
}

exception AlreadyExists {
  1: string message
}

service Metastore {
  void create_database(1: Database database) throws (1: AlreadyExists already_exists)
  Database get_database(1: string name)
  list<string> get_all_databases()
  /** The server is older than this method. */
  void get_catalogs()
}

struct Status {
  1: required i32 code
  5: optional string message
}

struct Identifier {
  1: required binary guid
  2: required binary secret
}

struct Session {
  1: required Identifier id
}

struct Operation {
  1: required Identifier id
  2: required i32 kind
  3: required bool has_rows
}

struct OpenRequest {
  1: required i32 protocol_version
}

struct OpenResponse {
  1: required Status status
  3: required Session session
}

struct ExecuteRequest {
  1: required Session session
  2: required string statement
}

struct ExecuteResponse {
  1: required Status status
  2: required Operation operation
}

struct FetchRequest {
  1: required Operation operation
  2: required i32 orientation
  3: required i64 max_rows
}

struct Numbers {
  1: required list<i32> values
}

union Column {
  4: Numbers numbers
}

struct Rows {
  3: required list<Column> columns
}

struct FetchResponse {
  1: required Status status
  3: required Rows rows
}

service Sql {
  OpenResponse OpenSession(1: OpenRequest request)
  ExecuteResponse ExecuteStatement(1: ExecuteRequest request)
  FetchResponse FetchResults(1: FetchRequest request)
}
