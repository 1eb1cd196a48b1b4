export * as Conformance from "./Conformance.ts"
export * as Property from "./Property.ts"
export * as Scenario from "./Scenario.ts"
export * as Schemas from "./Schemas.ts"
