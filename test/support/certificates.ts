/** Private CAs, and certificates from them, made with `openssl`. */
import { Effect } from "effect"
import { execFileSync } from "node:child_process"
import { writeFileSync } from "node:fs"
import { giveToServers, serverFolder } from "./ownServers.ts"

/** A new CA. `ca` is the path of its certificate. */
export const certificateAuthority = Effect.map(serverFolder, (folder) => {
  const openssl = (...args: Array<string>) => execFileSync("openssl", args, { cwd: folder, stdio: "pipe" })
  writeFileSync(`${folder}/index`, "")
  writeFileSync(
    `${folder}/config`,
    "[req]\ndistinguished_name=req\n[ca]\ndefault_ca=ca\ndatabase=index\ndefault_md=sha256\ndefault_crl_days=2\n"
  )
  const make = (name: string, ...args: Array<string>) => {
    const files = { cert: `${folder}/${name}.pem`, key: `${folder}/${name}.key` }
    const request = "req -config config -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256".split(" ")
    openssl(...request, "-subj", `/CN=${name}`, "-out", files.cert, "-keyout", files.key, ...args)
    giveToServers(files.key)
    return files
  }
  const root = make("authority", "-addext", "basicConstraints=critical,CA:TRUE")
  return {
    ca: root.cert,
    /** The paths of a certificate and its key. `hosts` is like `DNS:localhost,IP:127.0.0.1`. */
    issue: (name: string, hosts = `DNS:${name}`) =>
      make(name, "-CA", root.cert, "-CAkey", root.key, "-addext", `subjectAltName=${hosts}`),
    /** The path of a list that revokes this certificate. */
    revoke: (cert: string) => {
      const asAuthority = ["ca", "-config", "config", "-cert", root.cert, "-keyfile", root.key]
      openssl(...asAuthority, "-revoke", cert)
      openssl(...asAuthority, "-gencrl", "-out", "revoked.crl")
      return `${folder}/revoked.crl`
    }
  }
})
