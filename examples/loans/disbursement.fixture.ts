/** A worker process for the tests. It prints each command that it runs, and each boundary at which it freezes. */
import { NodeRuntime } from "@effect/platform-node"
import { Console, Effect, Layer } from "effect"
import { type Commit, EventStore, TenantResolver } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { EventSourcedEngine } from "eventfold/workflow"
import { DisbursementLayer } from "./disbursement.ts"
import { Repositories } from "./repositories.ts"

/** A command's append by its step, and the engine's by its first event that says more than that a step began. */
const labelOf = ({ command, events }: Commit.Append) => {
  if (command !== undefined) return `effect of ${command.key.split("/")[1]}`
  const event = events.find(({ name }) => !name.endsWith("step-started"))
  const { step } = JSON.parse(event?.payload ?? "{}")
  return step === undefined ? event?.name.replace("eventfold.workflow.", "") : `record of ${step}`
}

/** With FREEZE, the work on a loan stops for good at the boundary that the loan's id names. */
const watched = Layer.effect(
  EventStore.EventStore,
  Effect.map(EventStore.EventStore, (store) => {
    const loanOf = new Map<string, string>()
    const boundary = (side: string, append: Commit.Append) => {
      const loan = loanOf.get(append.command?.key.split("/")[0] ?? append.stream.id)
      return process.env["FREEZE"] && loan?.endsWith(`: ${side} ${labelOf(append)}`)
        ? Effect.andThen(Console.log(`frozen ${loan}`), Effect.never)
        : Effect.void
    }
    return {
      ...store,
      readStream: (stream, range, limit) =>
        Effect.tap(store.readStream(stream, range, limit), ({ events: [first] }) =>
          Effect.sync(() => {
            if (first?.name.endsWith("workflow.started"))
              loanOf.set(stream.id, JSON.parse(JSON.parse(first.payload).payload).loan)
          })
        ),
      findCommand: (stream, key) =>
        Effect.andThen(
          Console.log(`ran ${key.replace(/^\w+/, (id) => loanOf.get(id)!)}`),
          store.findCommand(stream, key)
        ),
      commit: (commit, waits) => {
        const at = (side: string) => Effect.forEach(commit.appends, (append) => boundary(side, append))
        return Effect.andThen(
          at("before"),
          Effect.tap(store.commit(commit, waits), (outcome) => (outcome === "committed" ? at("after") : Effect.void))
        )
      }
    }
  })
)

DisbursementLayer.pipe(
  Layer.provide([Repositories, EventSourcedEngine.layerWith({ worker: `${process.pid}`, tenancy: true })]),
  Layer.provide([Layer.provideMerge(watched, NodeStorage.layer()), TenantResolver.layer]),
  Layer.launch,
  NodeRuntime.runMain
)
