/** Given, when, then: tests of decisions and views that need no storage. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Aggregate from "eventfold/Aggregate"
import { type Envelope, type StreamId, streamKey } from "eventfold/Envelope"
import * as Event from "eventfold/Event"
import type { Needs, Refusal } from "eventfold/Repository"
import * as View from "eventfold/View"
import { envelop } from "./internal/envelopes.ts"
import { assertSame } from "./internal/same.ts"

type Drafts<Ev> = ReadonlyArray<Event.Draft<Ev>>

/** What a decision did. Each check throws, with a diff, or else allows the next. */
export interface Outcome<State, Ev, E> {
  readonly thenEvents: (expected: ReadonlyArray<Ev>) => Outcome<State, Ev, E>
  readonly thenRefused: (expected: E) => Outcome<State, Ev, E>
  /** The state after the decision's events. It fails if the decision refused. */
  readonly thenState: (expected: State) => Outcome<State, Ev, E>
}

/** An aggregate with a history. */
export interface Given<State, Ev> {
  readonly when: <D extends Result.Result<Drafts<Ev>, unknown>>(
    decide: (state: State) => D
  ) => Outcome<State, Ev, Refusal<D>>
  /** For a decision that needs the clock or a service. */
  readonly whenEffect: <D extends Effect.Effect<Drafts<Ev>, unknown, unknown>>(
    decide: (state: State) => D
  ) => Effect.Effect<Outcome<State, Ev, Refusal<D>>, never, Needs<D>>
}

/** Starts a test of a decision. Events pass through their stored form, so one that cannot be stored fails here too. */
export const given = <State, Ev extends Event.Tagged>(
  aggregate: Aggregate.Aggregate<State, Ev>,
  history: Drafts<NoInfer<Ev>>
): Given<State, Ev> => {
  const stored = (drafts: Drafts<Ev>): Array<Ev> =>
    drafts.map((draft) => Result.getOrThrow(aggregate.codec.encode(Event.unwrap(draft))).event)
  const before = (): State => Aggregate.fold(aggregate, stored(history))

  const outcomeOf = (decided: Result.Result<Drafts<Ev>, unknown>): Outcome<State, Ev, unknown> => {
    const check = (
      onEvents: (events: Array<Ev>) => object,
      expected: object,
      message: string
    ): Outcome<State, Ev, unknown> => {
      const actual = Result.isSuccess(decided) ? onEvents(stored(decided.success)) : { refused: decided.failure }
      assertSame(actual, expected, message)
      return outcome
    }
    const outcome: Outcome<State, Ev, unknown> = {
      thenEvents: (events) => check((events) => ({ events }), { events }, "The decision's events"),
      thenRefused: (refused) => check((events) => ({ events }), { refused }, "The decision's refusal"),
      thenState: (state) =>
        check(
          (events) => ({ state: Aggregate.fold(aggregate, events, before()) }),
          { state },
          "The state after the decision"
        )
    }
    return outcome
  }

  return {
    when: (decide) => outcomeOf(decide(before())),
    whenEffect: <D extends Effect.Effect<Drafts<Ev>, unknown, unknown>>(decide: (state: State) => D) =>
      // `Needs` is by definition the last parameter of `D`.
      Effect.map(
        Effect.result(Effect.suspend(() => decide(before()) as Effect.Effect<Drafts<Ev>, unknown, Needs<D>>)),
        outcomeOf
      )
  }
}

/** A stream's id, or as much of its identity as the view looks at. */
export type Stream = string | (Partial<StreamId> & { readonly id: string })

/** A view with a history. `given` and `when` do the same, and either may be repeated. */
export interface GivenView<Value> {
  readonly given: <const Events extends Drafts<Event.Tagged>>(stream: Stream, events: Events) => GivenView<Value>
  readonly when: <const Events extends Drafts<Event.Tagged>>(stream: Stream, events: Events) => GivenView<Value>
  /** All rows by key; for a view with `tenancy: true`, all those of `tenant`. */
  readonly thenRows: (expected: Readonly<Record<string, Value>>, tenant?: string) => GivenView<Value>
}

/** Starts a test of a view. Version `n` of each stream is recorded `n` seconds into the year 2000. */
export const view = <Value, Ev extends Event.Tagged>(
  definition: View.View<Value, Ev, View.Tenancy, unknown>
): GivenView<Value> => {
  const after = (history: ReadonlyArray<Envelope<Event.Tagged>>): GivenView<Value> => {
    const append: GivenView<Value>["given"] = (id, events) => {
      const stream = { tenant: "", aggregate: "aggregate", ...(typeof id === "string" ? { id } : id) }
      const version = history.filter((envelope) => streamKey(envelope.stream) === streamKey(stream)).length
      return after([...history, ...events.map((draft, index) => envelop(stream, version + index + 1, draft))])
    }
    return {
      given: append,
      when: append,
      thenRows: (expected, tenant = "") => {
        assertSame(
          Object.fromEntries(View.fold(definition, history, tenant)),
          expected,
          `The rows of "${definition.name}"`
        )
        return after(history)
      }
    }
  }
  return after([])
}
