//! The operator's changes to tenants and tokens.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::quota::{self, Account};
use super::registry::Registry;
use super::{Grant, Issued, JobManager, Tenant, TenantView, TokenView, launch, tenant};
use crate::job::{self, TenantAccess, Trust};
use crate::server::{Caller, Problem};

impl JobManager {
    pub(super) fn connections(&self) -> Result<TenantAccess> {
        let file = &self.options.connections;
        if file.exists() { job::read_connections(file) } else { Ok(TenantAccess::default()) }
    }

    /// The change takes effect once it is on disk. The caller holds `deciding`.
    fn amend<T>(&self, change: impl FnOnce(&mut Registry) -> Result<T>) -> Result<T> {
        let mut registry = Registry::clone(&self.registry());
        let outcome = change(&mut registry)?;
        registry.save(&self.options.data)?;
        *self.registry.lock() = Arc::new(registry);
        Ok(outcome)
    }

    /// A tenant sees only itself.
    pub fn tenants(&self, caller: &Caller) -> Vec<TenantView> {
        let registry = self.registry();
        let seen = registry.tenants.iter().filter(|(name, _)| caller.tenant.as_ref().is_none_or(|own| own == *name));
        seen.map(|(name, settings)| self.view(name, settings)).collect()
    }

    fn view(&self, name: &str, settings: &Tenant) -> TenantView {
        let usage = self.account(Some(name)).map(|account| account.usage(self.count_jobs(name))).unwrap_or_default();
        TenantView { name: name.to_owned(), settings: settings.clone(), usage }
    }

    pub(super) fn count_jobs(&self, tenant: &str) -> usize {
        self.jobs.lock().values().filter(|slot| slot.hosted.tenant.as_deref() == Some(tenant)).count()
    }

    pub fn set_tenant(&self, name: &str, settings: &Tenant) -> Result<TenantView> {
        let deciding = self.deciding.lock();
        self.check_tenant(name, settings)?;
        self.amend(|registry| Ok(registry.tenants.insert(name.to_owned(), settings.clone())))?;
        let new = || Account::new(&self.pool, settings.quotas);
        self.accounts.lock().entry(name.to_owned()).or_insert_with(new).set_quotas(settings.quotas);
        drop(deciding);
        for slot in self.slots().iter().filter(|slot| slot.hosted.tenant.as_deref() == Some(name)) {
            // It pauses again if it is still over. A job that is being changed starts afresh anyway.
            if let Some(_turn) = slot.turn.try_lock()
                && quota::has_paused(&slot.hosted.status())
            {
                slot.hosted.set_paused(false).ok();
            }
        }
        Ok(self.view(name, settings))
    }

    fn check_tenant(&self, name: &str, settings: &Tenant) -> Result<()> {
        let defined = self.connections()?;
        tenant::check_name(name)?;
        settings.check(&defined)?;
        for (other, theirs) in self.registry().tenants.iter().filter(|(other, _)| *other != name) {
            let mut prefixes = theirs.topic_prefixes.iter();
            if let Some((own, taken)) = prefixes.find_map(|taken| Some((settings.prefix_overlapping(taken)?, taken))) {
                bail!("the prefix `{own}` overlaps `{taken}` of tenant `{other}`; choose another");
            }
        }
        let trust = Trust::Tenant(settings.access(defined));
        for slot in self.slots() {
            let job = &slot.hosted.name;
            if slot.hosted.tenant.as_deref() == Some(name) {
                // Otherwise a running job would keep a topic that may then be given to another tenant.
                launch::parse(&slot.record().job_file.into(), trust.clone())
                    .with_context(|| format!("job `{job}` needs what this takes away; change or delete it first"))?;
            } else if let Some(own) = settings.prefix_overlapping_job(job) {
                bail!("the prefix `{own}` overlaps the topics of job `{job}`; choose another");
            }
        }
        Ok(())
    }

    /// Its tokens go with it.
    pub fn delete_tenant(&self, name: &str) -> Result<Tenant> {
        let (_deciding, jobs) = (self.deciding.lock(), self.count_jobs(name));
        ensure!(jobs == 0, "tenant `{name}` still has jobs ({jobs}); delete them first");
        let deleted = self.amend(|registry| {
            registry.tokens.retain(|_, token| token.grant.tenant.as_deref() != Some(name));
            Ok(registry.tenants.remove(name).ok_or_else(|| Problem::missing("tenant", name, "tenant list"))?)
        })?;
        self.accounts.lock().remove(name);
        Ok(deleted)
    }

    pub fn tokens(&self) -> Vec<TokenView> {
        let mut tokens: Vec<_> = self.registry().tokens.values().cloned().collect();
        tokens.sort_by(|a, b| a.grant.name.cmp(&b.grant.name));
        tokens
    }

    pub fn create_token(&self, grant: Grant) -> Result<Issued> {
        let _deciding = self.deciding.lock();
        self.amend(|registry| registry.issue(grant))
    }

    pub fn revoke_token(&self, name: &str) -> Result<TokenView> {
        let _deciding = self.deciding.lock();
        self.amend(|registry| {
            let revoked = registry.tokens.extract_if(.., |_, token| token.grant.name == name).next();
            ensure!(registry.has_admin(), "that is the last admin token; create another first");
            Ok(revoked.ok_or_else(|| Problem::missing("token", name, "token list"))?.1)
        })
    }
}
