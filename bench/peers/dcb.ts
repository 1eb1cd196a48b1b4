/** dcb-es with its default settings. A stream is the events that have one tag. */
import {
  buildDecisionModel,
  type DcbEvent,
  type EventHandlerWithState,
  Query,
  SequencePosition,
  Tags
} from "@dcb-es/event-store"
import { PostgresEventStore } from "@dcb-es/event-store-postgres"
import { Effect } from "effect"
import { evolveWith, initial, nextOrder, type Order, ordersAfter, type State } from "../writes/order.ts"
import type { Open, Streams, Transfers } from "../writes/subjects.ts"
import { analyse, numberFrom, openPool } from "./pool.ts"

type Placed = DcbEvent<"placed", Tags, Order>

const placed = (id: string, data: Order): Placed => ({ type: "placed", tags: Tags.fromObj({ id }), data, metadata: {} })

const openStore = Effect.fnUntraced(function* (url: string) {
  const pool = yield* openPool(url)
  const store = new PostgresEventStore({ pool })
  yield* Effect.promise(() => store.ensureInstalled())
  return { store, afterWarmUp: () => analyse(pool), countEvents: () => numberFrom(pool, "SELECT count(*) FROM events") }
})

export const streams: Open<Streams & Transfers> = Effect.fnUntraced(function* (url, items) {
  const { store, ...common } = yield* openStore(url)
  const evolve = evolveWith(items)
  const customer = (id: string): EventHandlerWithState<Placed, State> => ({
    tagFilter: Tags.fromObj({ id }),
    init: initial,
    when: { placed: ({ event }, state) => evolve(state, event.data) }
  })
  // The position of a stream's last append stands in for its expected version.
  const positions = new Map<string, SequencePosition>()

  return {
    ...common,
    save: async (id, version, count) => {
      const events = ordersAfter(version, count).map((order) => placed(id, order))
      const failIfEventsMatch = Query.fromItems([{ types: ["placed"], tags: Tags.fromObj({ id }) }])
      const after = positions.get(id) ?? SequencePosition.initial()
      positions.set(id, await store.append({ events, condition: { failIfEventsMatch, after } }))
    },
    execute: async (id) => {
      const { appendCondition, state } = await buildDecisionModel(store, { customer: customer(id) })
      const order = nextOrder(state.customer)
      await store.append({ events: placed(id, order), condition: appendCondition })
      return evolve(state.customer, order)
    },
    transfer: async (from, to) => {
      const { appendCondition, state } = await buildDecisionModel(store, { from: customer(from), to: customer(to) })
      const events = [placed(from, nextOrder(state.from)), placed(to, nextOrder(state.to))]
      await store.append({ events, condition: appendCondition })
    },
    state: async (id) => (await buildDecisionModel(store, { customer: customer(id) })).state.customer
  }
})

export const transfers: Open<Transfers> = streams
