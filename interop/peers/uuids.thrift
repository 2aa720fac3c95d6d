/** Apart from matrix.thrift, since Debian's compiler is older than `uuid`. Text on one side shows the byte order. */
service Uuids {
  string format(1: list<uuid> ids)
  uuid parse(1: string text)
}
