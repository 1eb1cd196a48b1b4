/** Events: named schemas with a chain of older versions. */
import type * as DateTime from "effect/DateTime"
import type * as Schema from "effect/Schema"
import type { Header } from "./Envelope.ts"
import { defineEvent } from "./internal/model/event.ts"

/** The fields of an event. Their schemas may not need services. */
export type Fields = { readonly [name: string]: Schema.ConstraintCodec<unknown, unknown> }

/** One stored shape of an event. */
export interface Version {
  /** The fields, without `_tag`. */
  readonly payload: Schema.Codec<object, unknown>
  /** From the version before. The first has none. */
  readonly upgrade: ((previous: object, header: Header) => unknown) | undefined
  /** To the version before, while that is the one to write. */
  readonly downgrade?: ((next: object) => unknown) | undefined
}

/** A schema whose values are `{ _tag: Name, ...fields }`. Its `make` throws `InvalidEvent` for bad fields. */
export interface Event<Name extends string, F extends Fields> extends Schema.TaggedStruct<Name, F> {
  /** The name under which it is stored. */
  readonly name: Name
  /** Oldest first. The last one without a `downgrade` is written. */
  readonly versions: ReadonlyArray<Version>
  /**
   * Defines the next version. Stored events stay as they are, and `convert` runs whenever an older one is read.
   *
   * With `downgrade` the version is read-first: events are still written in the version before, which older code can
   * read. One that `convert` would not bring back equal is refused, so `convert` cannot use the header.
   */
  upgrade<const Next extends Fields>(
    fields: Next,
    convert: (previous: Schema.Struct.Type<F>, header: Header) => NoInfer<Schema.Struct.Type<Next>>,
    options?: { readonly downgrade?: ((next: NoInfer<Schema.Struct.Type<Next>>) => Schema.Struct.Type<F>) | undefined }
  ): Event<Name, Next>
}

/** The value of any event. */
export interface Tagged {
  readonly _tag: string
}

/** The definition of any event, or of one whose values are `Value`. */
export interface Any<Value extends Tagged = Tagged> {
  readonly name: string
  readonly versions: ReadonlyArray<Version>
  readonly Type: Value
}

/** An event read without its definition: the stored JSON, not upgraded. */
export interface Raw {
  readonly _tag: string
  readonly schemaVersion: number
  readonly payload: Schema.Json
}

/** An event to append. Wrap it to give its id or the time it occurred. */
export type Draft<Value> =
  | Value
  | {
      readonly event: Value
      readonly id?: string | undefined
      readonly occurredAt?: DateTime.DateTime | Date | undefined
    }

/** The event inside a draft. */
export const unwrap = <Value extends Tagged>(draft: Draft<Value>): Value => ("_tag" in draft ? draft : draft.event)

/** Defines version 1 of an event. Throws `InvalidDefinition` for a bad name or a field that cannot be stored. */
export const make = <const Name extends string, const F extends Fields>(name: Name, fields: F): Event<Name, F> =>
  defineEvent(name, fields, [], { upgrade: undefined })
