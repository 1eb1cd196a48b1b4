/** The `EventStore`, put together from its parts. */
import type { EventStore } from "eventfold/EventStore"
import type { Dialect } from "../dialect/vendor.ts"
import type { Database } from "../session/database.ts"
import type { Outbox } from "../session/outbox.ts"
import { makeBulkStore } from "./bulk.ts"
import { makeCatalog } from "./catalog.ts"
import { makeCommit } from "./commits.ts"
import { makeEpochs } from "./epochs.ts"
import { makeHead } from "./head.ts"
import { makeLogReads } from "./logReads.ts"
import { makePurges } from "./purges.ts"
import { makeRewrite } from "./rewrites.ts"
import { makeStreamReads } from "./streamReads.ts"

export const makeEventStore = (
  database: Database,
  {
    bulk,
    commits,
    log,
    numbering,
    shortcuts,
    streams
  }: Pick<Dialect, "bulk" | "commits" | "log" | "numbering" | "shortcuts" | "streams">,
  offerWakeUp: Outbox["offerWakeUp"]
): EventStore["Service"] => {
  const { catalog, restore: restoreCatalog } = makeCatalog(database)

  return {
    storage: database.id,
    catalog,
    ...makeHead(database, numbering, restoreCatalog),
    ...makeEpochs(database, commits),
    ...makeBulkStore(database, bulk, streams),
    ...makePurges(database, log),
    ...makeStreamReads(database, streams, shortcuts),
    ...makeLogReads(database, log, numbering),
    commit: makeCommit(database, commits, streams, offerWakeUp),
    rewrite: makeRewrite(database)
  }
}
