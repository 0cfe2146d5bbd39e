package kafka

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/understudy/understudy/internal/wake"
	"github.com/understudy/understudy/node/flowfile"
	"github.com/understudy/understudy/node/processor"
	"github.com/understudy/understudy/node/processor/batch"
	"github.com/understudy/understudy/node/processor/recordio"
)

var (
	consumeProperties = []processor.Property{
		{Name: "Topics", OldNames: []string{"topic"}, Summary: "Names parted by commas, or a pattern.", Scope: processor.Environment, Required: true},
		{Name: "Topic Format", OldNames: []string{"topic_type"}, Summary: "Which of the two.", Default: "names", Allowed: []string{"names", "pattern"}},
		{Name: "Group ID", OldNames: []string{"group.id"}, Summary: "The consumer group that shows the offsets. It must have no other members.", Scope: processor.Environment, Required: true},
		{Name: "auto.offset.reset", Summary: "Where to start if the group has no offset.", Default: "latest", Allowed: []string{"latest", "earliest", "none"}},
		{Name: "Commit Offsets", Default: "true", Unsupported: "offsets are always part of the commit"},
		{Name: "Max Uncommitted Time", OldNames: []string{"max-uncommit-offset-wait"}, Summary: "How long messages that share a FlowFile are gathered.", Kind: processor.Duration, Default: "100 millis"},
		{Name: "Max Uncommitted Size", Summary: "How much is gathered at most.", Kind: processor.Size, Default: "16 MB"},
		{Name: "Header Name Pattern", OldNames: []string{"header-name-regex"}, Summary: "The headers that become attributes.", Kind: processor.Regex},
		{Name: "Header Name Prefix", Summary: "What the names of those attributes start with."},
		{Name: "Header Format", Summary: "How their values are spelled.", Default: "string", Allowed: []string{"string", "hex"}},
		encodingProperty,
		{Name: "Key Attribute Encoding", OldNames: []string{"key-attribute-encoding"}, Summary: "How kafka.key is spelled.", Default: "utf-8", Allowed: []string{"utf-8", "hex", "do-not-add"}},
		{Name: "Separate By Key", OldNames: []string{"separate-by-key"}, Summary: "Whether only messages with one key share a FlowFile.", Kind: processor.Boolean, Default: "false"},
	}
	demarcatorProperty = processor.Property{Name: "Message Demarcator", OldNames: []string{"message-demarcator"}, Summary: "What parts the messages in a FlowFile.", Scope: processor.PerFlowFile}
	wrapperProperties  = []processor.Property{
		{Name: "Output Strategy", Summary: "Whether a record is the message's value, or has key, value, headers and metadata.", Default: "USE_VALUE", Allowed: []string{"USE_VALUE", "USE_WRAPPER"}},
		{Name: "Key Format", Summary: "The type of that key.", Default: "byte-array", Allowed: []string{"byte-array", "string"}},
		{Name: "Key Record Reader", Unsupported: "keys are bytes or text"},
	}
	honorProperty = processor.Property{Name: "honor-transactions", Summary: "With false, the same as read_uncommitted.", Default: "true", Allowed: []string{"true", "false"}}
)

func optional(properties ...processor.Property) []processor.Property {
	for i := range properties {
		properties[i].Required = false
	}
	return properties
}

var consumeKafka = consumeDescriptor("ConsumeKafka", nil, "parse failure", wrapperProperties, optional(recordio.ReaderProperty(), recordio.WriterProperty()), []processor.Property{
	connectionProperty, demarcatorProperty,
	{Name: "Processing Strategy", Summary: "A FlowFile for each message, messages joined by the demarcator, or records.", Default: "FLOW_FILE", Allowed: []string{"FLOW_FILE", "DEMARCATOR", "RECORD"}},
})

var consumeKafka1 = consumeDescriptor("ConsumeKafka_2_6", olderTypes("ConsumeKafka"), "", connectionProperties("PLAINTEXT"), []processor.Property{demarcatorProperty, honorProperty})

var consumeKafkaRecord1 = consumeDescriptor("ConsumeKafkaRecord_2_6", olderTypes("ConsumeKafkaRecord"), "parse.failure", connectionProperties("PLAINTEXT"), wrapperProperties,
	[]processor.Property{recordio.ReaderProperty(), recordio.WriterProperty(), honorProperty})

func consumeDescriptor(name string, oldTypes []string, unparsed string, own ...[]processor.Property) *processor.Descriptor {
	d := &processor.Descriptor{
		Type: name, OldTypes: oldTypes, Input: processor.InputForbidden, Serial: true, FollowsPrimary: true,
		Summary:       "Reads topics exactly once: offsets are part of the commit, and are copied to the consumer group.",
		Properties:    slices.Concat(consumeProperties, slices.Concat(own...)),
		Dynamic:       &processor.Property{Name: pinPrefix + "NODE", Summary: "The numbers of the partitions that this node reads. The primary reads all that no node is given.", Scope: processor.Environment},
		Relationships: []string{success},
		Writes:        []string{"kafka.topic", "kafka.partition", "kafka.offset", "kafka.max.offset", "kafka.timestamp", "kafka.key", "kafka.count", "kafka.tombstone", recordio.Count, flowfile.MimeType},
		New: func(c *processor.Config) (processor.Processor, error) {
			k, connectionErr := connectionOf(c)
			o, ownerErr := newOwner(c)
			e, emitterErr := newEmitter(c, k, unparsed)
			p := &consumer{connection: k, owner: o, emitter: e, perCommit: maxFlowFiles, maxSize: c.Size("Max Uncommitted Size")}
			if strategy(c) != "FLOW_FILE" {
				p.window, p.perCommit = c.Duration("Max Uncommitted Time"), math.MaxInt
			}
			return p, errors.Join(connectionErr, ownerErr, emitterErr)
		},
	}
	if unparsed != "" {
		d.Relationships = []string{success, unparsed}
		d.Routes = func(c *processor.Config) []string {
			if strategy(c) == "RECORD" {
				return d.Relationships
			}
			return []string{success}
		}
	}
	return d
}

// pollWait bounds how long a trigger holds up a switchover.
const pollWait = 20 * time.Millisecond

// maxFlowFiles keeps a commit of single messages in the CPU's cache, and lets the disk take it while the next is made.
const maxFlowFiles = 1000

type consumer struct {
	connection *connection
	owner      *owner
	emitter    *emitter
	window     time.Duration
	perCommit  int
	maxSize    int64

	host         processor.Host
	stopWatching context.CancelFunc
	watching     sync.WaitGroup

	mu sync.Mutex // Keeps Drain and the watch apart from a trigger.
	// fetcher reads the held partitions, and is past their offsets by exactly the pending messages.
	// Whatever would break that closes it, and the next one starts from the state.
	fetcher *kgo.Client
	pending []*kgo.Record
	size    int64
	since   time.Time
}

func (c *consumer) Start(ctx context.Context, host processor.Host) error {
	c.host = host
	if err := c.owner.start(ctx, host, c.connection); err != nil {
		return err
	}
	ctx, c.stopWatching = context.WithCancel(ctx)
	c.watching.Go(func() { c.watch(ctx) })
	return nil
}

// watch hands partitions on under back pressure, when there is no trigger to do it.
func (c *consumer) watch(ctx context.Context) {
	for s, rest := c.host.NewSession(), eagerReview; wake.Wait(ctx, nil, rest); s.Rollback() {
		if rest = eagerReview; !c.host.BackPressure() {
			continue
		}
		if err := c.alone(ctx, s, c.review); err != nil && !batch.Interrupted(ctx, err) {
			c.host.Logger().Warn("could not look for partitions to hand on", "error", err)
			rest = calmReview
		}
	}
}

func (c *consumer) Trigger(ctx context.Context, s processor.Session) error {
	return c.alone(ctx, s, c.consume)
}

// alone runs work, which commits all that it changes. After an error everything starts again from the state.
func (c *consumer) alone(ctx context.Context, s processor.Session, work func(context.Context, processor.Session) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := work(ctx, s)
	if err != nil {
		c.reset()
		c.owner.forget()
	}
	return err
}

func (c *consumer) reset() {
	if c.fetcher != nil {
		c.fetcher.Close()
	}
	c.fetcher, c.pending, c.size = nil, nil, 0
}

func (c *consumer) review(ctx context.Context, s processor.Session) error {
	changed, err := c.owner.review(ctx, s)
	if changed {
		c.reset()
	}
	return err
}

func (c *consumer) consume(ctx context.Context, s processor.Session) error {
	// If the role moved while partitions were being claimed, the next primary may not have seen the claims.
	if err := c.review(ctx, s); err != nil || c.owner.wasPrimary != c.host.Primary() {
		return err
	}
	if c.fetcher == nil {
		if err := c.open(); err != nil || c.fetcher == nil {
			return err
		}
	}
	c.host.WakeAt(time.Now())
	limit := c.connection.maxRecords
	if len(c.pending) == 0 || len(c.pending) < limit && c.size < c.maxSize && c.window > 0 {
		if err := c.poll(ctx, s); err != nil {
			return err
		}
	}
	if len(c.pending) == 0 || len(c.pending) < limit && c.size < c.maxSize && time.Since(c.since) < c.window {
		return nil
	}
	for messages := range slices.Chunk(c.pending[:min(len(c.pending), limit)], min(c.perCommit, limit)) {
		if err := c.commit(ctx, s, messages); err != nil || c.host.BackPressure() {
			return err
		}
	}
	return nil
}

// commit turns the first of the pending messages into FlowFiles, and stores the offsets after them.
func (c *consumer) commit(ctx context.Context, s processor.Session, messages []*kgo.Record) error {
	next := map[partition]int64{}
	defer clear(messages)
	c.pending, c.since = c.pending[len(messages):], time.Now()
	for i, m := range messages {
		c.size -= int64(len(m.Value))
		if i+1 == len(messages) || messages[i+1].Partition != m.Partition || messages[i+1].Topic != m.Topic {
			next[partition{m.Topic, m.Partition}] = m.Offset + 1
		}
	}
	if err := c.emitter.emit(ctx, s, c.host, slices.DeleteFunc(messages, func(m *kgo.Record) bool { return m.Attrs.IsControl() })); err != nil {
		return err
	}
	c.owner.advance(s, next)
	return s.Commit()
}

func (c *consumer) open() (err error) {
	offsets := map[string]map[int32]kgo.Offset{}
	for p, held := range c.owner.held {
		if held.Leaving {
			continue
		}
		if offsets[p.topic] == nil {
			offsets[p.topic] = map[int32]kgo.Offset{}
		}
		offsets[p.topic][p.number] = kgo.NewOffset().At(held.Offset)
	}
	if len(offsets) == 0 {
		return nil
	}
	isolation := kgo.ReadCommitted()
	if c.connection.uncommitted {
		isolation = kgo.ReadUncommitted()
	}
	// Counting the markers that end transactions lets the group's lag reach zero.
	c.fetcher, err = c.connection.client(kgo.ConsumePartitions(offsets), kgo.ConsumeResetOffset(kgo.NoResetOffset()), kgo.FetchIsolationLevel(isolation),
		kgo.KeepControlRecords(), kgo.FetchMaxBytes(16<<20), kgo.FetchMaxWait(500*time.Millisecond))
	return err
}

// poll takes all that has been fetched, since only then does the client fetch more.
func (c *consumer) poll(ctx context.Context, s processor.Session) error {
	brief, cancel := context.WithTimeout(ctx, pollWait)
	defer cancel()
	fetches := c.fetcher.PollFetches(brief)
	for _, failed := range fetches.Errors() {
		p := partition{failed.Topic, failed.Partition}
		lost, truncated := errors.AsType[*kgo.ErrDataLoss](failed.Err)
		switch {
		case failed.Topic == "" && errors.Is(failed.Err, context.DeadlineExceeded):
		case truncated: // The client has gone back to where the log now ends.
			c.host.Logger().Error("Kafka lost messages that were already read", "error", lost)
		case errors.Is(failed.Err, kerr.OffsetOutOfRange):
			// Pending messages are read again, unless they are gone too.
			c.reset()
			return c.owner.relocate(ctx, s, p)
		default:
			return failed.Err
		}
	}
	if len(c.pending) == 0 {
		c.since = time.Now()
	}
	c.pending = slices.Grow(c.pending, fetches.NumRecords())
	for m := range fetches.RecordsAll() {
		c.pending, c.size = append(c.pending, m), c.size+int64(len(m.Value))
	}
	return nil
}

// Drain hands partitions on if the processor stops just as the primary role has moved, as when its node is offloaded.
func (c *consumer) Drain(ctx context.Context) {
	c.stopWatching()
	c.watching.Wait()
	s := c.host.NewSession()
	defer s.Rollback()
	err := c.alone(ctx, s, func(ctx context.Context, s processor.Session) error {
		c.reset()
		err := c.owner.load(s)
		if err == nil {
			_, err = c.owner.release(ctx, s)
		}
		return err
	})
	if err != nil {
		c.host.Logger().Error("could not hand partitions on", "error", err)
	}
}

func (c *consumer) Close() error {
	c.reset()
	c.owner.close()
	return nil
}
