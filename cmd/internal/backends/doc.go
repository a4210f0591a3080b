// Package backends links rclone's backends into a program: all of them, or only the common
// ones under the build tag commonbackends, which compiles much sooner.
package backends
