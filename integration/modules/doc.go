// Package modules tests what a user gets by depending on the repository's modules.
package modules
