import { MemoryStorage } from "eventfold"
import { Conformance } from "eventfold/testing"

Conformance.suite("memory", { layer: MemoryStorage.layerWith, concurrentWriters: false })
