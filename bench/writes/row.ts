/** What a row of the table is, and how it times its calls. */
import { Effect, type Scope } from "effect"
import { loopsFor } from "../measure.ts"
import type { Open, Subject, Subjects } from "./subjects.ts"

export const peerModules = {
  "message-db": "../peers/messageDb.ts",
  emmett: "../peers/emmettWrites.ts",
  "dcb-es": "../peers/dcb.ts",
  dbos: "../peers/dbos.ts"
}

export interface Setting {
  /** The name of the entrant. */
  readonly name: string
  readonly seconds: number
  readonly items: number
}

/** Gives calls a second, once it has checked what they stored. */
export type Work<A> = (subject: A, setting: Setting) => Effect.Effect<number>

export interface Row {
  readonly name: string
  readonly title: string
  readonly peers: ReadonlyArray<keyof typeof peerModules>
  /** The module that has eventfold's side, if it is not `eventfold.ts`. */
  readonly module?: string
  readonly run: (module: string, url: string, setting: Setting) => Effect.Effect<number, unknown, Scope.Scope>
}

/** Modules are loaded by name, since the peers may not be installed. */
export const on = <Name extends keyof Subjects>(subject: Name, work: Work<Subjects[Name]>): Row["run"] =>
  Effect.fnUntraced(function* (module, url, setting) {
    const exports: Record<Name, Open<Subjects[Name]>> = yield* Effect.promise(() => import(module))
    return yield* work(yield* exports[subject](url, setting.items), setting)
  })

/** These keep the ids of the warm-up and the measurement apart. */
export const phases = ["w", "m"] as const

export interface Turn {
  readonly phase: string
  readonly writer: number
  readonly turn: number
}

export const callsPerStream = 20

/** Each writer fills a stream, and then starts the next. */
export const streamOf = ({ phase, turn, writer }: Turn): string =>
  `${phase}${writer}.${Math.floor(turn / callsPerStream)}`

/** Calls for so many seconds, after as long again to open connections and warm up. */
export const timeCalls = Effect.fnUntraced(function* (
  { afterWarmUp }: Subject,
  writers: number,
  seconds: number,
  call: (turn: Turn) => Promise<unknown>
) {
  const run = (phase: string) =>
    loopsFor(writers, seconds, (writer, turn) => Effect.promise(() => call({ phase, writer, turn })))
  const warmUp = yield* run(phases[0])
  if (afterWarmUp) yield* Effect.promise(afterWarmUp)
  const { calls, rate } = yield* run(phases[1])
  return { rate, all: warmUp.calls + calls }
})
