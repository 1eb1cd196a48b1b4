/** Lets calls that come together share a statement. It has no timer: a call waits only for those in flight before it. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"

interface Call<In, Out, E> {
  readonly input: In
  readonly resume: (result: Effect.Effect<Out, E>) => void
  batch?: { readonly waiting: Set<unknown>; readonly fiber: Fiber.Fiber<unknown, unknown> }
}

/** More calls than this are split, so that the database works on one batch while this process reads another's reply. */
const splitAbove = 8

/** After more than this many batches of one call in a row, the next call is not kept waiting for others to join it. */
const singlesBeforeSendingAtOnce = 8

/**
 * `run` gives one result for each input, in order. It starts after every call in its batch was made, in `context` and
 * not in any caller's, and is interrupted only if all of them are. At most `lanes` batches are in flight, and each has at
 * most `maxBatch` calls.
 */
export const makeBatcher = <In, Out, E>(
  context: Context.Context<never>,
  lanes: number,
  run: (inputs: ReadonlyArray<In>) => Effect.Effect<ReadonlyArray<Out>, E>,
  maxBatch = 128
): ((input: In) => Effect.Effect<Out, E>) => {
  const fork = Effect.runForkWith(context)
  const queue = new Set<Call<In, Out, E>>()
  /** Batches that will take their calls from the queue when they are sent. */
  let gathering = 0
  let running = 0
  let singlesInARow = 0

  const send = Effect.withFiber((fiber) => {
    const size = Math.min(maxBatch, Math.ceil(queue.size / gathering--))
    const calls: Array<Call<In, Out, E>> = []
    for (const call of queue) if (calls.push(call) === size) break
    singlesInARow = size > 1 ? 0 : singlesInARow + 1
    const batch = { waiting: new Set(calls), fiber }
    for (const call of calls) {
      queue.delete(call)
      call.batch = batch
    }

    running++
    fiber.addObserver((exit) => {
      running--
      const results = exit as Exit.Exit<ReadonlyArray<Out>, E> // this fiber ends with the effect that is returned below
      for (const [index, { resume }] of calls.entries()) resume(Exit.map(results, (all) => all[index]!))
      startBatches()
    })
    return size === 0 ? Effect.succeed([]) : run(calls.map(({ input }) => input))
  })

  /** A batch gathers until the event loop's next turn, unless calls have been coming one at a time. */
  const startBatches = (): void => {
    while (gathering + running < lanes && queue.size > gathering * splitAbove) {
      gathering++
      const sendsAtOnce = lanes > 1 && running === 0 && singlesInARow > singlesBeforeSendingAtOnce
      fork(sendsAtOnce ? send : Effect.andThen(Effect.yieldNow, send))
    }
  }

  return (input) =>
    Effect.callback((resume) => {
      const call: Call<In, Out, E> = { input, resume }
      queue.add(call)
      startBatches()
      return Effect.sync(() => {
        queue.delete(call)
        call.batch?.waiting.delete(call)
        if (call.batch?.waiting.size === 0) call.batch.fiber.interruptUnsafe()
      })
    })
}
