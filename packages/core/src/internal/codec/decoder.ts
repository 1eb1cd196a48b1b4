import { type Decoder, make, raw, type Selected, type Selection } from "../../EventCodec.ts"

/** The decoder for a selection of events. */
export const decoderFor = <const Events extends Selection>(events: Events, owner?: string): Decoder<Selected<Events>> =>
  (events === "all" ? raw : make(events, owner)) as Decoder<Selected<Events>> // the same two cases as in `Selected`
