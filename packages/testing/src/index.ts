export * as Conformance from "./Conformance.ts"
export * as Faults from "./Faults.ts"
export * as Property from "./Property.ts"
export * as Scenario from "./Scenario.ts"
