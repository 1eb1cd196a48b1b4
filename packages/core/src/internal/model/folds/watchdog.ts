/** Stops code that does not end. A fold may loop for ever on a made-up state that no real history reaches. */
import * as Option from "effect/Option"
import { builtInModule } from "../nodeModules.ts"

interface Vm {
  readonly createContext: (globals: object) => object
  readonly runInContext: (code: string, context: object, options: { readonly timeout: number }) => unknown
}

/** JavaScript cannot stop running code, but `node:vm` can. In a runtime without that module there is no timeout. */
const vm = builtInModule<Vm>("node:vm")

const globals: { run?: () => unknown } = {}
let context: object | undefined

/** Gives none if `run` had to be stopped. `run` must not throw. */
export const withinMillis = <A>(timeout: number, run: () => A): Option.Option<A> => {
  if (vm === undefined) return Option.some(run())
  globals.run = run
  context ??= vm.createContext(globals)
  return Option.liftThrowable(() => vm.runInContext("run()", context!, { timeout }) as A)() // it gives what `run` does
}
