package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/understudy/understudy/internal/access"
	"github.com/understudy/understudy/internal/cli"
	"github.com/understudy/understudy/internal/config"
	"github.com/understudy/understudy/internal/credentials"
	"github.com/understudy/understudy/internal/deploy"
	"github.com/understudy/understudy/internal/fault"
	"github.com/understudy/understudy/internal/probe"
	"github.com/understudy/understudy/internal/profile"
	"github.com/understudy/understudy/internal/rpc"
	"github.com/understudy/understudy/internal/trim"
	"github.com/understudy/understudy/node/processor/catalog"
	pb "github.com/understudy/understudy/proto"
	"github.com/understudy/understudy/standby"
	"github.com/understudy/understudy/standby/api"
	"github.com/understudy/understudy/standby/nifi"
)

type runFlags struct {
	config, name string
	standalone   bool
	dir, flow    string
	listen       string
	parameters   []string
}

func runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run (--config FILE | --standalone --dir DIR --flow FILE)",
		Short: "Join a cluster, or run one node without a supervisor",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if f.config == "" {
				return f.runStandalone(cmd)
			}
			return f.runInCluster(cmd)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.config, "config", "", "the worker's config `file`")
	flags.StringVar(&f.name, "name", "", "the worker's `name`, in place of the config's")
	flags.BoolVar(&f.standalone, "standalone", false, "run one node, with no supervisor and no failover")
	flags.StringVar(&f.dir, "dir", "", "the `directory` of the standalone node's volume")
	flags.StringVar(&f.flow, "flow", "", "the flow `file` of the standalone node")
	flags.StringVar(&f.listen, "listen", config.DefaultWorker().Listeners.Host, "the `host` that the standalone node's listeners bind")
	flags.StringArrayVar(&f.parameters, "param", nil, "give a parameter a value, as `NAME=VALUE`; may be repeated")
	cli.AddLog(cmd)
	cmd.MarkFlagsOneRequired("config", "standalone")
	cmd.MarkFlagsRequiredTogether("standalone", "dir", "flow")
	for _, standalone := range []string{"standalone", "listen", "param"} {
		cmd.MarkFlagsMutuallyExclusive("config", standalone)
	}
	cmd.MarkFlagsMutuallyExclusive("standalone", "name")
	return cmd
}

func (f *runFlags) runInCluster(cmd *cobra.Command) error {
	c, err := config.LoadWorker(f.config, f.name)
	if err != nil {
		return err
	}
	log := cli.Logger(cmd)
	network, err := rpc.Join(access.Identity{Cluster: c.Cluster, Role: access.Worker, Name: c.Name}, c.TLS, log)
	if err != nil {
		return err
	}
	if _, err := credentials.LoadKeyring(c.SecretsKey); err != nil {
		return err
	}
	c.Node.MemoryLimit = standby.LimitMemory(c.Node.MemoryLimit)
	drivers := []standby.Driver{standby.Native{Config: c, Catalog: catalog.Catalog(), Log: log}}
	if c.NiFi != nil {
		drivers = append(drivers, nifi.Driver{Config: c, Log: log})
	}
	w, err := standby.New(cmd.Context(), standby.Options{
		Config: c, Network: network, Log: log, Drivers: drivers,
	})
	if err != nil {
		return err
	}
	pb.RegisterLaneServer(w.Server(), w.Lanes())
	pb.RegisterFaultsServer(w.Server(), &fault.Server{Logger: log, Audit: w.Reporter().Fault(c.Name), Erase: w.DoomCopies, Others: map[pb.FaultKind]func(time.Duration){
		pb.FaultKind_FAULT_KIND_PARTITION:  w.Mute,
		pb.FaultKind_FAULT_KIND_STALL_DISK: w.StallStorage,
	}})
	pb.RegisterNodesServer(w.Server(), api.NewNodes(w.Node))
	pb.RegisterParcelsServer(w.Server(), api.Parcels{Nodes: api.NewNodes(w.Node), Admit: w.MaySend})
	pb.RegisterProfilesServer(w.Server(), profile.Server{})
	go trim.WhenCalm(cmd.Context())
	probe.Started(cmd.Context(), log)
	return w.Run(cmd.Context())
}

func (f *runFlags) runStandalone(cmd *cobra.Command) error {
	parameters, err := cli.Pairs(f.parameters)
	if err != nil {
		return err
	}
	if !f.standalone || f.dir == "" {
		return cli.Usagef("give --config a file, or --standalone a --dir")
	}
	processors, log := catalog.Catalog(), cli.Logger(cmd)
	flow, _, err := deploy.Load(f.flow, parameters, processors, cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	// The flow is the user's own, run as the user, so it may run commands.
	c := config.Worker{Listeners: config.Listeners{Host: f.listen, Ports: config.FlowPorts}, AllowCommands: true}
	c.Node.MemoryLimit = standby.LimitMemory(0)
	go trim.WhenCalm(cmd.Context())
	probe.Started(cmd.Context(), log)
	return standby.Standalone(cmd.Context(), standby.Native{Config: c, Catalog: processors, Log: log}, f.dir, flow, log)
}
