import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { WorkflowEngine } from "effect/workflow"
import { EventSourcedEngine } from "eventfold/workflow"
import { observe, scenarios } from "./scenarios.ts"
import { onEachStorage } from "./support.ts"

const suite = (engine: Layer.Layer<WorkflowEngine.WorkflowEngine, unknown>) => {
  for (const scenario of scenarios) {
    const { name, ran, result } = scenario
    it.live(name, () => Effect.map(observe(scenario, engine), (seen) => expect(seen).toEqual({ result, ran })))
  }
}

describe("on Effect's memory engine", () => suite(WorkflowEngine.layerMemory))

onEachStorage(({ storage }) => suite(Layer.provide(EventSourcedEngine.layer, storage)))
