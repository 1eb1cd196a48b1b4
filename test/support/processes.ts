import { expect } from "@effect/vitest"
import { Effect, Schedule } from "effect"
import { spawn } from "node:child_process"
import { fileURLToPath } from "node:url"

export const root = fileURLToPath(new URL("../..", import.meta.url))

interface Options {
  readonly env?: Record<string, string>
  readonly input?: string | undefined
  readonly cwd?: string
  /** Takes the place of the flags below. Without them, Node runs the built library. */
  readonly flags?: ReadonlyArray<string>
}

const forSource = [
  "--conditions=eventfold-source",
  "--no-warnings",
  `--import=${new URL("quickImports.ts", import.meta.url)}`,
  // Effect's `runMain` calls `process.exit`, which in Node 24 can wait for ever for a compiler in another thread.
  "--no-concurrent-recompilation",
  "--no-concurrent-sparkplug"
]

/** Starts a Node process on the library's source. It is killed when the scope closes. */
export const start = (args: ReadonlyArray<string>, { cwd = root, env, flags = forSource, input }: Options = {}) =>
  Effect.acquireRelease(
    Effect.sync(() => {
      const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("EVENTFOLD_"))
      const child = spawn(process.execPath, [...flags, ...args], {
        cwd,
        // The cache halves the time that a process takes to start from the source.
        env: { NODE_COMPILE_CACHE: `${root}/node_modules/.cache/node`, ...Object.fromEntries(inherited), ...env }
      })
      const output = { stdout: "", stderr: "" }
      child.stdout.setEncoding("utf8").on("data", (text) => (output.stdout += text))
      child.stderr.setEncoding("utf8").on("data", (text) => (output.stderr += text))
      child.stdin.on("error", () => {}).end(input)
      const closed = new Promise<number | null>((resolve) => child.on("close", resolve))
      const exit = Effect.map(
        Effect.promise(() => closed),
        (code) => ({ code, ...output })
      )
      const signal = (name: NodeJS.Signals) => Effect.sync(() => void child.kill(name))
      return { child, output, exit, signal }
    }),
    ({ exit, signal }) => Effect.andThen(signal("SIGKILL"), exit)
  )

export const run = (args: ReadonlyArray<string>, options?: Options) =>
  Effect.scoped(Effect.flatMap(start(args, options), ({ exit }) => exit))

/** Waits, for up to half a minute, until an effect gives a value that matches. */
export const eventually = <A, E, R>(effect: Effect.Effect<A, E, R>, expected: unknown) =>
  effect.pipe(
    Effect.flatMap((value) =>
      Effect.try({ try: () => expect({ value }).toMatchObject({ value: expected }), catch: (error) => error })
    ),
    Effect.retry({ schedule: Schedule.spaced("20 millis"), times: 1500 })
  )
