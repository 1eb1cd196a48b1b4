/** Payloads and exits, to JSON text and back. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { memoize } from "effect/Function"
import * as Schema from "effect/Schema"
import type * as Workflow from "effect/workflow/Workflow"

export type AnyExit = Exit.Exit<unknown, unknown>

export interface Codec<A> {
  readonly encode: (value: A) => Effect.Effect<string, Schema.SchemaError>
  readonly decode: (text: string) => Effect.Effect<A, Schema.SchemaError>
}

const codecOf = <A>(schema: Schema.Top): Codec<A> => {
  // The types of `WorkflowEngine` make each caller provide the services that its schemas need.
  const text = Schema.fromJsonString(Schema.toCodecJson(schema)) as unknown as Schema.Codec<A, string>
  return { encode: Schema.encodeEffect(text), decode: Schema.decodeEffect(text) }
}

export const codecsOf = memoize((workflow: Workflow.Any) => ({
  payload: codecOf<object>(workflow.payloadSchema),
  result: codecOf<AnyExit>(Schema.Exit(workflow.successSchema, workflow.errorSchema, Schema.Defect()))
}))

const encodedExit = (defect: Schema.Top): Codec<AnyExit> => {
  const { decode, encode } = codecOf<AnyExit>(Schema.Exit(Schema.Any, Schema.Any, defect))
  return { decode, encode: (exit) => encode(Exit.map(exit, (value) => value ?? null)) }
}

/** An activity has encoded its value and its error, but not a defect. */
export const stepCodec = encodedExit(Schema.Defect())

/** A deferred has encoded all three. */
export const signalCodec = encodedExit(Schema.Any)

export const voidExit = Effect.runSync(signalCodec.encode(Exit.void))

export const interruptedExit = Effect.runSync(signalCodec.encode(Exit.interrupt()))
