/** A process that the benchmark talks to by messages. */
import { Effect } from "effect"
import { fork } from "node:child_process"
import { on, once } from "node:events"

/** Starts a module, and kills it when the scope closes. The module should exit by itself on `disconnect`. */
export const startChild = Effect.fnUntraced(function* (module: URL, args: ReadonlyArray<string | number>) {
  // It loads the same build of the library as this process, but inherits no profiler or debugger.
  const execArgv = process.execArgv.filter((flag) => flag.startsWith("--conditions="))
  const { child, messages } = yield* Effect.acquireRelease(
    Effect.sync(() => {
      const child = fork(module, args.map(String), { execArgv })
      return { child, messages: on(child, "message", { close: ["disconnect"] }), exited: once(child, "exit") }
    }),
    ({ child, exited }) => Effect.promise(() => (child.kill("SIGKILL"), exited))
  )
  return {
    send: (message: string) => Effect.sync(() => void child.send(message)),
    receive: <A>() =>
      Effect.promise(async (): Promise<A> => {
        const { done, value } = await messages.next()
        if (done) throw new Error(`${module.pathname} ended without an answer`)
        return value[0]
      })
  }
})
