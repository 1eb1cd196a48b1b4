/** dcb-es with its default settings. A stream is the events that have one tag. */
import {
  AppendConditionError,
  buildDecisionModel,
  type DcbEvent,
  type EventHandlerWithState,
  Query,
  SequencePosition,
  Tags
} from "@dcb-es/event-store"
import { PostgresEventStore } from "@dcb-es/event-store-postgres"
import { Effect } from "effect"
import { coursesPerStudent, seatsPerCourse } from "../writes/decisions.ts"
import { evolveWith, initial, nextOrder, type Order, ordersAfter, type State } from "../writes/order.ts"
import type { Enrolments, Open, Streams, Transfers } from "../writes/subjects.ts"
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

type Enrolled = DcbEvent<"enrolled", Tags, Order & { readonly course: string; readonly student: string }>

export const enrolments: Open<Enrolments> = Effect.fnUntraced(function* (url, items) {
  const { store, ...common } = yield* openStore(url)
  const evolve = evolveWith(items)
  const seatsOf = (course: string): EventHandlerWithState<Enrolled, State> => ({
    tagFilter: Tags.fromObj({ course }),
    init: initial,
    when: { enrolled: ({ event }, state) => evolve(state, event.data) }
  })
  const takenBy = (student: string): EventHandlerWithState<Enrolled, number> => ({
    tagFilter: Tags.fromObj({ student }),
    init: 0,
    when: { enrolled: (_, courses) => courses + 1 }
  })

  /** It leaves retries to its caller. */
  const enrol = async (course: string, student: string): Promise<boolean> => {
    const { appendCondition, state } = await buildDecisionModel(store, {
      seats: seatsOf(course),
      taken: takenBy(student)
    })
    if (state.seats.orders >= seatsPerCourse || state.taken >= coursesPerStudent) return false
    const data = { ...nextOrder(state.seats), course, student }
    const event: Enrolled = { type: "enrolled", tags: Tags.fromObj({ course, student }), data, metadata: {} }
    try {
      await store.append({ events: event, condition: appendCondition })
      return true
    } catch (error) {
      if (error instanceof AppendConditionError) return enrol(course, student)
      throw error
    }
  }

  return {
    ...common,
    enrol,
    state: async (course) => (await buildDecisionModel(store, { seats: seatsOf(course) })).state.seats,
    countCourses: async (student) => (await buildDecisionModel(store, { taken: takenBy(student) })).state.taken
  }
})
