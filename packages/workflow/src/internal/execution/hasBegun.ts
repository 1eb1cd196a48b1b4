/** Tells changed code whether an execution has taken the old path. */
import * as Effect from "effect/Effect"
import { StepRecorded } from "../../ExecutionEvent.ts"
import { now } from "../journal/time.ts"
import { successExit } from "../model/codecs.ts"
import { entryOf, raceSignal, signalKey, stepKey, timerSignal } from "../model/state.ts"
import type { Pass } from "./pass.ts"

/** Version 0.1.0 recorded a short sleep as a step, and `Activity.raceAll` puts a prefix before its name. */
const keysOf = (name: string): ReadonlyArray<string> => [
  ...[name, timerSignal(name)].map((step) => stepKey({ step, attempt: 1 })),
  ...[timerSignal(name), raceSignal(name), raceSignal(`Activity/${name}`)].map(signalKey)
]

/** A "no" is recorded. The new path may begin a step of that name, and its replays still have to get "no". */
export const hasBegunIn = Effect.fnUntraced(function* ({ recorder }: Pass, name: string) {
  const isOnRecord = (key: string): boolean => entryOf(recorder.state(), key) !== undefined
  const answer = { step: `hasBegun/${name}`, attempt: 1 }
  if (isOnRecord(stepKey(answer))) return false
  if (keysOf(name).some(isOnRecord)) return true
  yield* recorder.note(StepRecorded.make({ ...answer, at: yield* now, exit: successExit("false") }))
  return false
})
