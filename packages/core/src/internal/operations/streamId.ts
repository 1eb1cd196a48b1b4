import * as Schema from "effect/Schema"

export const StreamId = Schema.Struct({ tenant: Schema.String, aggregate: Schema.String, id: Schema.String })
