/** Lets calls that come together share a statement. It has no timer: a call waits only for those in flight before it. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"

interface Call<In, Out, E> {
  readonly input: In
  readonly resume: (result: Effect.Effect<Out, E>) => void
  group?: { readonly waiting: Set<unknown>; readonly fiber: Fiber.Fiber<unknown, unknown> }
}

const maxGroup = 128

/** A larger crowd is split, so that the database works on one part while this process reads the other. */
const crowd = 8

/**
 * `run` gives one result for each input, in order. It starts after every call in its group was made, in `context` and
 * not in any caller's, and is interrupted only if all of them are. At most `lanes` groups are in flight.
 */
export const makeBatcher = <In, Out, E>(
  context: Context.Context<never>,
  lanes: number,
  run: (inputs: ReadonlyArray<In>) => Effect.Effect<ReadonlyArray<Out>, E>
): ((input: In) => Effect.Effect<Out, E>) => {
  const fork = Effect.runForkWith(context)
  const queue = new Set<Call<In, Out, E>>()
  let [gathering, running, loners] = [0, 0, 0]

  const send = Effect.withFiber((fiber) => {
    const size = Math.min(maxGroup, Math.ceil(queue.size / gathering--))
    const calls: Array<Call<In, Out, E>> = []
    for (const call of queue) if (calls.push(call) === size) break
    loners = size > 1 ? 0 : loners + 1
    const group = { waiting: new Set(calls), fiber }
    for (const call of calls) {
      queue.delete(call)
      call.group = group
    }

    running++
    fiber.addObserver((exit) => {
      running--
      const results = exit as Exit.Exit<ReadonlyArray<Out>, E> // this fiber ends with the effect that is returned below
      for (const [index, { resume }] of calls.entries()) resume(Exit.map(results, (all) => all[index]!))
      pump()
    })
    return size === 0 ? Effect.succeed([]) : run(calls.map(({ input }) => input))
  })

  /** A group gathers until the event loop's next turn, unless calls have been coming one at a time. */
  const pump = (): void => {
    while (gathering + running < lanes && queue.size > gathering * crowd) {
      gathering++
      fork(lanes > 1 && running === 0 && loners > 8 ? send : Effect.andThen(Effect.yieldNow, send))
    }
  }

  return (input) =>
    Effect.callback((resume) => {
      const call: Call<In, Out, E> = { input, resume }
      queue.add(call)
      pump()
      return Effect.sync(() => {
        queue.delete(call)
        call.group?.waiting.delete(call)
        if (call.group?.waiting.size === 0) call.group.fiber.interruptUnsafe()
      })
    })
}
