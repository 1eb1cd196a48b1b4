export * as EventSourcedEngine from "./EventSourcedEngine.ts"
export * as ExecutionEvent from "./ExecutionEvent.ts"
export * as Executions from "./Executions.ts"
export * as Tcc from "./Tcc.ts"
