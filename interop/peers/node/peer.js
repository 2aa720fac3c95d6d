// Apache's Node library as a peer. It and the code generated from matrix.thrift must be on NODE_PATH.
"use strict";

const assert = require("node:assert/strict");
const { Buffer } = require("node:buffer");
const process = require("node:process");
const { isDeepStrictEqual } = require("node:util");
const Int64 = require("node-int64");
const thrift = require("thrift");
const Matrix = require("Matrix");
const { SAMPLE, Refusal, Detailed } = require("matrix_types");

const [role, port, transport, protocol, multiplexed] = process.argv.slice(2);
const protocols = { binary: thrift.TBinaryProtocol, compact: thrift.TCompactProtocol, json: thrift.TJSONProtocol };
const options = {
  transport: transport === "framed" ? thrift.TFramedTransport : thrift.TBufferedTransport,
  protocol: protocols[protocol],
};

/** A value in a form that can be compared: an Int64 may lie anywhere in its buffer, and a set is an array. */
function plain(value) {
  if (value instanceof Int64) return value.toOctetString();
  if (value === null || typeof value !== "object") return value;
  // This library reads every item of a compact list of bools as false, whichever library wrote it.
  if (protocol === "compact" && value.bools) return plain({ ...value, bools: null, boolCount: value.bools.length });
  const sorted = (name, item) => (name === "members" ? [...item].sort() : item);
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, plain(sorted(name, item))]));
}

function serve() {
  let noted = "";
  const handler = {
    ping() {},
    async exchange(sample) {
      if (isDeepStrictEqual(plain(sample), plain(SAMPLE))) return SAMPLE;
      throw new Refusal({ code: 0, reason: JSON.stringify(plain(sample)) });
    },
    reverse: (data) => Buffer.from(data).reverse(),
    subtract: (minuend, subtrahend) => new Int64(minuend - subtrahend),
    async fail(how) {
      if (how === 1) throw new Refusal({ code: 1001, reason: "one" });
      if (how === 2) throw new Detailed({ nested: SAMPLE.nested });
      if (how === 3) throw new Error("undeclared");
    },
    note(text) {
      noted = text;
    },
    last_note: () => noted,
  };
  const services = new thrift.MultiplexedProcessor();
  services.registerProcessor("Matrix", new Matrix.Processor(handler));
  const server = multiplexed
    ? thrift.createMultiplexServer(services, options)
    : thrift.createServer(Matrix, handler, options);
  server.on("error", (error) => process.stderr.write(`${error.stack}\n`)).listen(Number(port), "127.0.0.1");
}

async function call() {
  const connection = thrift.createConnection("127.0.0.1", Number(port), options);
  const client = multiplexed
    ? new thrift.Multiplexer().createClient("Matrix", Matrix, connection)
    : thrift.createClient(Matrix, connection);

  assert.deepEqual(plain(await client.exchange(SAMPLE)), plain(SAMPLE));
  await client.ping();
  // This client keeps them all in flight at once.
  const sizes = [0, ...Array.from({ length: 18 }, (_, shift) => 1 << shift)];
  const reversals = sizes.map(async (size) => {
    const data = Buffer.from(Array.from({ length: size }, (_, n) => n % 256));
    assert.ok((await client.reverse(data)).equals(Buffer.from(data).reverse()));
  });
  await Promise.all(reversals);
  assert.equal(Number(await client.subtract(new Int64(2 ** 32 + 1), -5)), 2 ** 32 + 6);
  await assert.rejects(client.fail(1), (error) => error instanceof Refusal && error.code === 1001);
  await assert.rejects(client.fail(2), (error) => isDeepStrictEqual(plain(error.nested), plain(SAMPLE.nested)));
  await assert.rejects(client.fail(3), thrift.Thrift.TApplicationException);
  await client.fail(0);
  const text = `node ${transport} ${protocol}`;
  client.note(text);
  assert.equal(await client.last_note(), text);
  connection.end();
  process.exitCode = 0;
}

if (role === "server") {
  serve();
} else {
  // A lost connection leaves its calls pending, and Node would then exit with success.
  process.exitCode = 1;
  call();
}
