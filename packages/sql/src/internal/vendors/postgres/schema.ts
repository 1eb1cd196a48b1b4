/**
 * An append inserts its events and one `pending` row. Before a reader reads, it moves the committed `pending` rows into
 * `log`, which gives them positions. So positions follow commits, and an open transaction holds up nobody.
 */
import type { Vendor } from "../../dialect/vendor.ts"
import { doing, fillCatalog, stampCheckpoints, standardChanges, step } from "../format2.ts"
import { commitFunction } from "./commitFunction.ts"
import { plainFunctions } from "./commitPlain.ts"
import { followerFunctions } from "./followerFunctions.ts"
import { format1 } from "./format1.ts"
import { lockEpochsFunction } from "./locks.ts"
import { logText, stampFunction } from "./logText.ts"
import { noSamples } from "./scrub.ts"
import { shortcutFunctions } from "./shortcutFunctions.ts"

const text = `text COLLATE "C"`

/**
 * Most of the work of reading the log is to find each append's events in an index. So an append of one event notes where
 * it has stored its row, as `event_at`, and that goes with it from `pending` to `log`. It is only a hint: a rewrite, a
 * restore or `VACUUM FULL` moves rows. A reader checks the key of what it finds there, and otherwise uses the index.
 */
const eventAddresses = (p: string): Array<string> => [
  `ALTER TABLE ${p}pending ADD COLUMN event_at tid`,
  `ALTER TABLE ${p}log ADD COLUMN event_at tid`
]

export const migrations: Vendor["migrations"] = (p) => [
  [step(doing.creating, ...format1(p))],
  [
    step(
      doing.tables,
      // A limit that suits the application's statements would undo the migration at every try.
      "SET LOCAL statement_timeout = 0",
      ...standardChanges(p, { text, int: "bigint" }),
      noSamples(p),
      // This stops a process of 0.1.0, so no later function may have one of these names.
      `DROP FUNCTION ${p}append, ${p}append_one, ${p}latest_snapshot`,
      commitFunction(p),
      ...plainFunctions(p),
      lockEpochsFunction(p),
      ...shortcutFunctions(p),
      `ALTER TABLE ${p}log ADD COLUMN numbered_at bigint NOT NULL DEFAULT date_part('epoch', statement_timestamp()) * 1000`,
      ...eventAddresses(p),
      stampFunction(p),
      ...followerFunctions(p)
    ),
    step(
      doing.followers,
      stampCheckpoints(p, logText(p)),
      `UPDATE ${p}failures f SET tenant = l.tenant, aggregate = l.aggregate, stream_id = l.stream_id
FROM ${p}log l WHERE l.position = (SELECT max(position) FROM ${p}log WHERE position <= f.position)`
    ),
    step(
      doing.catalog,
      fillCatalog(
        p,
        `concat('{"aggregate":', to_json(aggregate), ',"tenancy":"', tenancy, '","events":[', to_json(name), ']}')`
      )
    ),
    step(
      doing.fingerprints,
      // This writes the table anew. That is several times as fast as an UPDATE of all rows, and leaves no old text in dead
      // rows or in the planner's statistics.
      `DO $$
BEGIN
  IF EXISTS (SELECT FROM ${p}events WHERE command_fingerprint IS NOT NULL) THEN
    ALTER TABLE ${p}events ALTER COLUMN command_fingerprint TYPE ${text}
      USING chr(1) || 'sha256:' || encode(sha256(convert_to(command_fingerprint, 'UTF8')), 'hex');
  END IF;
END $$`
    )
  ]
]
