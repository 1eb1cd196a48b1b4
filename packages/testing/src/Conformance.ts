/** The tests that every storage must pass. Run them on a storage of your own, or on your database's configuration. */
import { describe, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import * as References from "effect/References"
import type * as Settings from "eventfold/Settings"
import { SnapshotStore } from "eventfold/SnapshotStore"
import type * as Storage from "eventfold/Storage"
import { acts } from "./internal/conformance/acts.ts"
import { behind } from "./internal/conformance/behind.ts"
import { boundaries } from "./internal/conformance/boundaries.ts"
import { catalog } from "./internal/conformance/catalog.ts"
import { causes } from "./internal/conformance/causes.ts"
import { commands } from "./internal/conformance/commands.ts"
import { commits } from "./internal/conformance/commits.ts"
import { contradictions } from "./internal/conformance/contradictions.ts"
import { deployments } from "./internal/conformance/deployments.ts"
import { editions } from "./internal/conformance/editions.ts"
import { events } from "./internal/conformance/events.ts"
import { evolving } from "./internal/conformance/evolving.ts"
import type { Check, Kit } from "./internal/conformance/fixtures.ts"
import { followers } from "./internal/conformance/followers.ts"
import { forgetting } from "./internal/conformance/forgetting.ts"
import { groups } from "./internal/conformance/groups.ts"
import { health } from "./internal/conformance/health.ts"
import { inline } from "./internal/conformance/inline.ts"
import { keyed } from "./internal/conformance/keyed.ts"
import { keys } from "./internal/conformance/keys.ts"
import { listings } from "./internal/conformance/listings.ts"
import { live } from "./internal/conformance/live.ts"
import { log } from "./internal/conformance/log.ts"
import { moving } from "./internal/conformance/moving.ts"
import { partitions } from "./internal/conformance/partitions.ts"
import { pauses } from "./internal/conformance/pauses.ts"
import { personal } from "./internal/conformance/personal.ts"
import { publishing } from "./internal/conformance/publishing.ts"
import { purges } from "./internal/conformance/purges.ts"
import { queries } from "./internal/conformance/queries.ts"
import { records } from "./internal/conformance/records.ts"
import { removal } from "./internal/conformance/removal.ts"
import { repairs } from "./internal/conformance/repairs.ts"
import { sharing } from "./internal/conformance/sharing.ts"
import { snapshots } from "./internal/conformance/snapshots.ts"
import { streams } from "./internal/conformance/streams.ts"
import { subscribers } from "./internal/conformance/subscribers.ts"
import { tenants } from "./internal/conformance/tenants.ts"
import { transactions } from "./internal/conformance/transactions.ts"
import { views } from "./internal/conformance/views.ts"
import { workers } from "./internal/conformance/workers.ts"

/** The storage under test. */
export interface Subject<Extra = never> {
  /** Each build of this layer must give an empty storage, with these settings. */
  readonly layer: (settings: Settings.Options) => Layer.Layer<Storage.Services | Extra, unknown>
  /** Whether several transactions can be open at once. The tests that need this are skipped otherwise. */
  readonly concurrentWriters: boolean
  /** Makes an empty log go on after this position. Without it, the test of large positions is skipped. */
  readonly raisePositions?: ((position: number) => Effect.Effect<unknown, unknown, Extra>) | undefined
  /** Reports every test as skipped, as when the server is absent. */
  readonly skip?: boolean | undefined
}

const areas = {
  events,
  streams,
  commits,
  commands,
  transactions,
  snapshots,
  log,
  catalog,
  keys,
  records,
  tenants,
  views,
  followers,
  workers,
  deployments,
  evolving,
  removal,
  health,
  editions,
  contradictions,
  inline,
  boundaries,
  behind,
  groups,
  subscribers,
  queries,
  live,
  sharing,
  keyed,
  pauses,
  partitions,
  causes,
  acts,
  moving,
  personal,
  forgetting,
  repairs,
  purges,
  listings,
  publishing
}

/** A store of snapshots need not support changes of history. The tests that make one are then skipped. */
const skippingWithout = (store: SnapshotStore["Service"], skip: () => void): SnapshotStore["Service"] => ({
  remove: () => Effect.sync(skip),
  purge: () => Effect.sync(skip),
  ...store
})

/** Declares the tests. */
export const suite = <Extra = never>(name: string, subject: Subject<Extra>): void => {
  const { concurrentWriters, raisePositions } = subject
  const checkIf =
    (condition: boolean): Check =>
    (behaviour, body, settings = {}) =>
      it.live.skipIf(!condition)(
        behaviour,
        ({ skip }) =>
          Effect.scoped(Effect.gen(() => body(skip))).pipe(
            Effect.updateService(SnapshotStore, (store) => skippingWithout(store, skip)),
            Effect.provide(subject.layer(settings)),
            // Many tests make followers fail on purpose.
            Effect.provideService(References.MinimumLogLevel, "None")
          ),
        60_000
      )
  const kit: Kit = {
    check: checkIf(true),
    checkIf,
    concurrentWriters,
    // The subject's layer provides `Extra` to every test.
    raisePositions: raisePositions as Kit["raisePositions"]
  }
  describe.skipIf(subject.skip === true)(name, () => {
    for (const [area, declare] of Object.entries(areas)) describe(area, () => declare(kit))
  })
}
