export * as ClusterProjector from "./ClusterProjector.ts"
