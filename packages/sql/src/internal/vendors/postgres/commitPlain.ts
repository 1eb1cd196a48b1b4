/**
 * Most commits are plain: one event, one epoch, and perhaps keys. They can be checked and written by one statement,
 * which costs less than the steps of `commitFunction.ts`. One function runs it for a single commit, and one for a batch.
 * They may also add rows, as those of the index of subjects.
 */
import type { Append, Commit, RowWrite } from "eventfold/Commit"
import { slotOf } from "../../dialect/commits.ts"
import { arrayOf, arrayOrNull } from "./arrays.ts"
import { haveKeys, keyDeclarations, keyParametersOf, lostKeys, lostKeysFunction } from "./commitKeys.ts"
import { byIndex, joinJson, placesIn, splitJson } from "./functions.ts"
import { epochLock } from "./locks.ts"

const isPlainInsert = ({ entries, expectedStamp, fullKey, stamp }: RowWrite): boolean =>
  expectedStamp === 0 && stamp !== 0 && fullKey === null && entries.length === 0

/** Whether all these commits are plain, and assume the same epoch. */
export const arePlain = (commits: ReadonlyArray<Commit>): boolean => {
  const [first] = commits[0]!.epochs
  return commits.every(
    ({ appends, epochs, followers, rows, rowsRead, streamsRead }) =>
      appends.length === 1 &&
      appends[0]!.events.length === 1 &&
      followers.length + rowsRead.length + streamsRead.length === 0 &&
      rows.every(isPlainInsert) &&
      epochs.length === 1 &&
      epochs[0]!.aggregate === first!.aggregate &&
      epochs[0]!.epoch === first!.epoch
  )
}

interface Parameter {
  readonly name: string
  /** For a batch it is an array of this type. JSON is passed as text, which `joinJson` has joined. */
  readonly type: "text" | "integer" | "bigint" | "json"
  readonly of: (append: Append) => string | number | null
}

/** They follow `_slot` and `_epoch`. */
const parameters = [
  { name: "tenant", type: "text", of: ({ stream }) => stream.tenant },
  { name: "aggregate", type: "text", of: ({ stream }) => stream.aggregate },
  { name: "stream", type: "text", of: ({ stream }) => stream.id },
  { name: "expected", type: "bigint", of: ({ expectedVersion }) => expectedVersion },
  { name: "follows", type: "text", of: ({ follows }) => follows ?? null },
  { name: "follows_at", type: "bigint", of: ({ followsRecordedAt }) => followsRecordedAt ?? null },
  { name: "recorded_at", type: "bigint", of: ({ recordedAt }) => recordedAt },
  { name: "metadata", type: "json", of: ({ metadata }) => metadata },
  { name: "key", type: "text", of: ({ command }) => command?.key ?? null },
  { name: "fingerprint", type: "text", of: ({ command }) => command?.fingerprint ?? null },
  { name: "id", type: "text", of: ({ events }) => events[0]!.id },
  { name: "name", type: "text", of: ({ events }) => events[0]!.name },
  { name: "schema_version", type: "integer", of: ({ events }) => events[0]!.schemaVersion },
  { name: "occurred_at", type: "bigint", of: ({ events }) => events[0]!.occurredAt },
  { name: "payload", type: "json", of: ({ events }) => events[0]!.payload }
] as const satisfies ReadonlyArray<Parameter>

const rowDeclarations = `_row_commits integer[] = NULL, _generations text[] = NULL, _row_tenants text[] = NULL,
  _row_keys text[] = NULL, _stamps bigint[] = NULL, _values text = NULL`

const rowParametersOf = (commits: ReadonlyArray<Commit>): Array<string> => {
  const all = commits.flatMap(({ rows }) => rows)
  return [
    arrayOf(commits.flatMap(({ rows }, index) => rows.map(() => index + 1))),
    ...(["generation", "tenant", "key", "stamp"] as const).map((field) => arrayOf(all.map((row) => row[field]))),
    joinJson(all.map(({ value }) => value))
  ]
}

/** For `commit_one` if there is one commit, and otherwise for `commit_plain`. */
export const plainParametersOf = (commits: ReadonlyArray<Commit>): Array<unknown> => {
  const { aggregate, epoch } = commits[0]!.epochs[0]!
  const appends = commits.map(({ appends }) => appends[0]!)
  const valueOf = ({ of, type }: Parameter): unknown => {
    if (appends.length === 1) return of(appends[0]!)
    return type === "json" ? joinJson(appends.map((append) => String(of(append)))) : arrayOrNull(appends.map(of))
  }
  const hasRows = commits.some(({ rows }) => rows.length > 0)
  return [
    slotOf(aggregate),
    epoch,
    ...parameters.map(valueOf),
    ...(hasRows || haveKeys(commits) ? keyParametersOf(commits) : []),
    ...(hasRows ? rowParametersOf(commits) : [])
  ]
}

const declare = (suffix: "" | "[]"): string =>
  parameters
    .map(({ name, type }) => `_${name} ${type === "json" ? "text" : type + suffix}`)
    .concat(keyDeclarations, rowDeclarations)
    .join(", ")

/**
 * Writes the commits that hold. `given` names a parameter's value for one of them. The statement starts after the epoch's
 * lock is held, and inserts into `pending` once it has the stream.
 */
const write = (p: string, given: (name: (typeof parameters)[number]["name"]) => string, from = ""): string => `
  WITH event AS (
    INSERT INTO ${p}events (tenant, aggregate, stream_id, version, id, name, schema_version, occurred_at, payload,
      recorded_at, metadata, command_key, command_fingerprint, command_events)
    SELECT ${given("tenant")}, ${given("aggregate")}, ${given("stream")}, ${given("expected")} + 1, ${given("id")},
      ${given("name")}, ${given("schema_version")}, ${given("occurred_at")}, ${given("payload")}, ${given("recorded_at")},
      ${given("metadata")}, ${given("key")}, ${given("fingerprint")}, CASE WHEN ${given("key")} IS NOT NULL THEN 1 END
    ${from} WHERE _epoch = (SELECT epoch FROM ${p}epochs WHERE slot = _slot) AND ${given("expected")} = coalesce((
      SELECT CASE WHEN id <> ${given("follows")} OR recorded_at <> ${given("follows_at")} THEN -1 ELSE version END
      FROM ${p}events last
      WHERE stream_id = ${given("stream")} AND aggregate = ${given("aggregate")} AND tenant = ${given("tenant")}
      ORDER BY last.version DESC LIMIT 1), 0)
    RETURNING tenant, aggregate, stream_id, version, ctid
  )
  INSERT INTO ${p}pending (tenant, aggregate, stream_id, first_version, event_at, size) SELECT *, 1 FROM event;`

/** Adds the rows of the commits whose places are not among the `refused`. */
const addRows = (p: string, refused: string): string => `
  IF _row_keys IS NOT NULL THEN
    DECLARE row_values text[] := ${splitJson("_values")};
    BEGIN
      INSERT INTO ${p}view_rows (generation, tenant, row_key, stamp, value)
      SELECT _generations[r], _row_tenants[r], _row_keys[r], _stamps[r], row_values[r]
      FROM ${placesIn("_row_keys", "r")} WHERE _row_commits[r] <> ALL (${refused});
    END;
  END IF;`

const hasSnapshot = "current_setting('transaction_isolation') <> 'read committed'"

const tryLockEpoch = (p: string): string => `pg_try_advisory_xact_lock_shared(${epochLock(p, "_slot")})`

/** Gives the `Outcome`, or NULL if the transaction is not READ COMMITTED. It never waits for long. */
const commitOne = (p: string): string => `CREATE FUNCTION ${p}commit_one(_slot integer, _epoch bigint, ${declare("")})
RETURNS text LANGUAGE plpgsql SET enable_seqscan = off SET lock_timeout = '2ms' AS $$
BEGIN
  IF ${hasSnapshot} THEN RETURN NULL; END IF;
  IF NOT ${tryLockEpoch(p)} THEN RETURN 'blocked'; END IF;
  IF ${lostKeys(p)} <> '{}' THEN RETURN 'refused'; END IF;
${write(p, (name) => `_${name}`)}
  IF NOT FOUND THEN RETURN 'refused'; END IF;
${addRows(p, "'{}'")}
  RETURN 'written';
EXCEPTION
  WHEN unique_violation THEN RETURN 'refused';
  WHEN lock_not_available THEN RETURN 'blocked';
END $$`

const eachCommit = placesIn("_stream", "n")

/**
 * Runs as a transaction of its own, and gives the places of the commits that it has refused. If it meets a lock, a taken
 * id or row, or a lost key, or is not READ COMMITTED, it writes nothing and gives NULL. The function `commit` can deal
 * with those.
 */
const commitPlain = (
  p: string
): string => `CREATE FUNCTION ${p}commit_plain(_slot integer, _epoch bigint, ${declare("[]")})
RETURNS integer[] LANGUAGE plpgsql ${byIndex} SET lock_timeout = '2ms' AS $$
DECLARE
  metadatas text[] := ${splitJson("_metadata")};
  payloads text[] := ${splitJson("_payload")};
  written integer;
  refused integer[] := '{}';
BEGIN
  IF ${hasSnapshot} OR NOT ${tryLockEpoch(p)} THEN RETURN NULL; END IF;
  IF ${lostKeys(p)} <> '{}' THEN RETURN NULL; END IF;
${write(p, (name) => (name === "metadata" || name === "payload" ? `${name}s[n]` : `_${name}[n]`), `FROM ${eachCommit}`)}
  GET DIAGNOSTICS written = ROW_COUNT;
  IF written < cardinality(_stream) THEN
    refused := ARRAY(
      SELECT n FROM ${eachCommit} WHERE (_tenant[n], _aggregate[n], _stream[n]) NOT IN (
        SELECT tenant, aggregate, stream_id FROM ${p}pending WHERE tx = (SELECT pg_current_xact_id())));
  END IF;
${addRows(p, "refused")}
  RETURN refused;
EXCEPTION WHEN unique_violation OR lock_not_available THEN RETURN NULL;
END $$`

export const plainFunctions = (p: string): Array<string> => [lostKeysFunction(p), commitOne(p), commitPlain(p)]
