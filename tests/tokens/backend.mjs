// A game's backend for the system tests, on npm's jose.
//
//     backend.mjs keygen STEM          writes STEM.private, STEM.pem, STEM.jwk and STEM.jwks
//     backend.mjs sign ALG KEY CLAIMS  prints a token that expires in an hour, unless CLAIMS has exp
import { readFileSync, writeFileSync } from "node:fs";
import * as jose from "jose";

/** @param {string} stem */
async function generateKeys(stem) {
  const { publicKey, privateKey } = await jose.generateKeyPair("EdDSA", { extractable: true });
  const jwk = await jose.exportJWK(publicKey);
  const rsa = await jose.exportJWK((await jose.generateKeyPair("RS256")).publicKey);
  writeFileSync(`${stem}.private`, await jose.exportPKCS8(privateKey));
  writeFileSync(`${stem}.pem`, await jose.exportSPKI(publicKey));
  writeFileSync(`${stem}.jwk`, JSON.stringify(jwk));
  writeFileSync(`${stem}.jwks`, JSON.stringify({ keys: [rsa, jwk] }, null, 2));
}

/** @param {string} alg @param {string} keyFile @param {string} claims */
async function signToken(alg, keyFile, claims) {
  const text = readFileSync(keyFile, "utf8").trimEnd();
  const key = alg === "HS256" ? new TextEncoder().encode(text) : await jose.importPKCS8(text, alg);
  const payload = { exp: Math.floor(Date.now() / 1000) + 3600, ...JSON.parse(claims) };
  return new jose.SignJWT(payload).setProtectedHeader({ alg, typ: "JWT" }).setIssuedAt().sign(key);
}

const [command, ...args] = process.argv.slice(2);
if (command === "keygen") await generateKeys(args[0]);
else process.stdout.write(await signToken(args[0], args[1], args[2]));
